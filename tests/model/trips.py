import statesman_actors as sa


async def restarted(tp, value):
    """The value as a root reads it that did not write it."""
    state, provider = sa.State("value", tp), sa.MemoryProvider()
    async with sa.open_root("app", [state], provider) as root:
        await root.handle(state).set(value)
    async with sa.open_root("app", [state], provider) as root:
        return (await root.handle(state).get()).value
