"""How calls are judged once storage has gone back to an earlier copy.

The run then has two timelines, which share the commits before the copy. Each gets a model. A call
that ended before the rewind is judged by the lost one, a call that began after it by the one that
stands, and a call that spans it must agree as a whole with either.
"""

import statesman_actors as sa

from .history import NEVER, Load, Violation


def judge(call, checks):
    """Check a call or a load. `checks` has one for each timeline, in order."""
    rewound = call.client.database.rewound
    # A loader starts some time after its look at storage, and a cached read takes no look.
    unaware = isinstance(call, Load) or call.terms.get("mode") is sa.Read.CACHED
    if call.end < rewound or rewound == NEVER:
        checks[0](call)
    elif call.client.exposed and (call.start < rewound or unaware):
        try:
            checks[0](call)
        except Violation:
            checks[1](call)
    else:
        checks[1](call)
