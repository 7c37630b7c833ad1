CREATE TABLE statesman_cells (
    namespace bigint NOT NULL,
    expires bigint,
    key text NOT NULL COLLATE pg_catalog."C",
    value text
);
CREATE TABLE statesman_heads (
    id bigint NOT NULL,
    namespace bigint NOT NULL,
    revision bigint NOT NULL,
    due bigint,
    root text NOT NULL COLLATE pg_catalog."C",
    path text NOT NULL COLLATE pg_catalog."C",
    partition text NOT NULL COLLATE pg_catalog."C"
)
WITH (fillfactor='70');
CREATE TABLE statesman_namespaces (
    id bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    "position" bigint DEFAULT 0 NOT NULL,
    committed_at bigint DEFAULT 0 NOT NULL,
    last_session bigint DEFAULT 0 NOT NULL,
    since bigint DEFAULT 0 NOT NULL,
    token bigint DEFAULT 0 NOT NULL,
    claimed bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='10');
CREATE TABLE statesman_records (
    id bigint NOT NULL,
    head bigint NOT NULL,
    revision bigint NOT NULL,
    operation bigint NOT NULL,
    committed_at bigint NOT NULL,
    earlier_bytes bigint NOT NULL,
    size bigint NOT NULL,
    version bigint NOT NULL,
    flags bigint NOT NULL,
    rest bigint NOT NULL,
    commit_id bigint NOT NULL,
    fresh_until bigint,
    due bigint,
    error text,
    metadata text,
    value text,
    skew bigint DEFAULT 0 NOT NULL,
    fired text,
    value_at bigint
);
CREATE VIEW statesman_current AS
 WITH policies AS MATERIALIZED (
         SELECT m.namespace,
            substr(m.key, 10) AS root,
            (s.value ->> 'path'::text) AS path,
                CASE
                    WHEN (((s.value #>> '{freshness,fresh_for}'::text[]))::double precision < (253402300800.0)::double precision) THEN (round((((s.value #>> '{freshness,fresh_for}'::text[]))::double precision * ('1000000'::numeric)::double precision)))::bigint
                    ELSE NULL::bigint
                END AS fresh_for,
                CASE
                    WHEN (((s.value #>> '{expire_after}'::text[]))::double precision < (253402300800.0)::double precision) THEN (round((((s.value #>> '{expire_after}'::text[]))::double precision * ('1000000'::numeric)::double precision)))::bigint
                    ELSE NULL::bigint
                END AS kept_for
           FROM ((statesman_namespaces n_1
             CROSS JOIN statesman_cells m)
             CROSS JOIN LATERAL json_array_elements(((replace(replace(m.value, '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text))::json -> 'states'::text)) s(value))
          WHERE ((m.namespace = n_1.id) AND (m.key > 'manifest'::text) AND (m.key < 'manifest '::text))
        )
 SELECT n.name AS namespace,
    h.root,
    h.path,
    NULLIF(h.partition, ''::text) AS partition,
    h.revision,
    (r.id % '17592186044416'::bigint) AS "position",
        CASE
            WHEN (r.operation = 8) THEN 'absent'::text
            WHEN (r.error IS NOT NULL) THEN 'faulted'::text
            WHEN ((r.flags & (1)::bigint) <> 0) THEN 'invalidated'::text
            WHEN (r.size = 0) THEN 'cleared'::text
            WHEN (
            CASE
                WHEN ((r.size > 0) AND ((r.flags & (2)::bigint) = 0) AND (((r.committed_at - r.skew) + p.fresh_for) < COALESCE(r.fresh_until, '253402300799999999'::bigint))) THEN ((r.committed_at - r.skew) + p.fresh_for)
                WHEN (r.fresh_until < '253402300799999999'::bigint) THEN r.fresh_until
                ELSE NULL::bigint
            END < ( SELECT ((EXTRACT(epoch FROM statement_timestamp()) * (1000000)::numeric))::bigint AS int8)) THEN 'stale'::text
            ELSE 'ready'::text
        END AS status,
        CASE r.operation
            WHEN 0 THEN 'set'::text
            WHEN 1 THEN 'updated'::text
            WHEN 2 THEN 'refreshed'::text
            WHEN 3 THEN 'invalidated'::text
            WHEN 4 THEN 'cleared'::text
            WHEN 5 THEN 'faulted'::text
            WHEN 6 THEN 'reverted'::text
            WHEN 7 THEN 'erased'::text
            WHEN 8 THEN 'deleted'::text
            ELSE NULL::text
        END AS operation,
    (to_timestamp(((r.committed_at / 1000000))::double precision) + (((r.committed_at % (1000000)::bigint))::double precision * '00:00:00.000001'::interval)) AS committed_at,
    (to_timestamp(((
        CASE
            WHEN ((r.size > 0) AND ((r.flags & (2)::bigint) = 0) AND (((r.committed_at - r.skew) + p.fresh_for) < COALESCE(r.fresh_until, '253402300799999999'::bigint))) THEN ((r.committed_at - r.skew) + p.fresh_for)
            WHEN (r.fresh_until < '253402300799999999'::bigint) THEN r.fresh_until
            ELSE NULL::bigint
        END / 1000000))::double precision) + (((
        CASE
            WHEN ((r.size > 0) AND ((r.flags & (2)::bigint) = 0) AND (((r.committed_at - r.skew) + p.fresh_for) < COALESCE(r.fresh_until, '253402300799999999'::bigint))) THEN ((r.committed_at - r.skew) + p.fresh_for)
            WHEN (r.fresh_until < '253402300799999999'::bigint) THEN r.fresh_until
            ELSE NULL::bigint
        END % (1000000)::bigint))::double precision * '00:00:00.000001'::interval)) AS fresh_until,
        CASE
            WHEN (c.key IS NULL) THEN r.value
            ELSE NULL::text
        END AS value,
        CASE
            WHEN (c.key IS NULL) THEN r.error
            ELSE (('{"type":'::text || (((replace(replace(r.error, '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text))::json -> 'type'::text))::text) || '}'::text)
        END AS error,
    r.metadata
   FROM ((((statesman_heads h
     JOIN statesman_namespaces n ON ((n.id = h.namespace)))
     JOIN statesman_records r ON (((r.head = h.id) AND (r.revision = h.revision))))
     LEFT JOIN policies p ON (((p.namespace = h.namespace) AND (p.root = h.root) AND (p.path = h.path))))
     LEFT JOIN statesman_cells c ON (((c.namespace = h.namespace) AND (c.key = ((('sensitive	'::text || h.root) || '	'::text) || h.path)))))
  WHERE ((r.operation <> 8) AND COALESCE(((COALESCE(r.value_at, (r.committed_at - r.skew)) + p.kept_for) > ( SELECT ((EXTRACT(epoch FROM statement_timestamp()) * (1000000)::numeric))::bigint AS int8)), true));
CREATE TABLE statesman_format (
    id bigint NOT NULL,
    version bigint NOT NULL
);
ALTER TABLE statesman_heads ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME statesman_heads_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1024
);
INSERT INTO statesman_cells VALUES (0, NULL, 'retention', '{"revisions":50,"seconds":null,"positions":null,"payload_bytes":null,"revert_only":false}');
INSERT INTO statesman_cells VALUES (0, 1612396800000000, 'outcome	21060854854054', '[34387804601030, 0, 0, 0, 0, 0, 0]');
INSERT INTO statesman_cells VALUES (0, NULL, 'manifest	shop', '{"fingerprint":"25907d0521c875f5ec466f371a64db1513ff259704c69425146c8bceb0bde844","root":"shop","states":[{"codec":false,"commands":[],"freshness":{"fresh_for":null,"keep_last_known_for":null,"stale_while_revalidate":0.0},"initial":false,"loader":false,"migrations":[],"partitioned":true,"path":"alarm","refresh":{"across_processes":false,"backoff":1.0,"every":null,"max_backoff":30.0,"max_concurrent":null,"on_first_read":true,"on_signals":[],"timeout":30.0,"warm":[],"when_stale":true},"retention":{"payload_bytes":null,"positions":null,"revert_only":false,"revisions":null,"seconds":null},"sensitive":false,"shape":{"class":"Alarm","fields":{"due":{"default":false,"type":"datetime"},"rings":{"default":true,"type":"int"}}},"skip_unchanged":false,"timer":true,"version":1},{"codec":false,"commands":["Deposit"],"freshness":{"fresh_for":null,"keep_last_known_for":null,"stale_while_revalidate":0.0},"initial":true,"loader":false,"migrations":[],"partitioned":true,"path":"bank/account","refresh":{"across_processes":false,"backoff":1.0,"every":null,"max_backoff":30.0,"max_concurrent":null,"on_first_read":true,"on_signals":[],"timeout":30.0,"warm":[],"when_stale":true},"retention":{"payload_bytes":null,"positions":null,"revert_only":false,"revisions":null,"seconds":null},"sensitive":false,"shape":"int","skip_unchanged":false,"timer":false,"version":1},{"codec":false,"commands":[],"freshness":{"fresh_for":null,"keep_last_known_for":null,"stale_while_revalidate":0.0},"initial":false,"loader":false,"migrations":[],"partitioned":true,"path":"limit","refresh":{"across_processes":false,"backoff":1.0,"every":null,"max_backoff":30.0,"max_concurrent":null,"on_first_read":true,"on_signals":[],"timeout":30.0,"warm":[],"when_stale":true},"retention":{"payload_bytes":null,"positions":null,"revert_only":false,"revisions":null,"seconds":null},"sensitive":false,"shape":{"union":["None","int"]},"skip_unchanged":false,"timer":false,"version":1},{"codec":false,"commands":[],"freshness":{"fresh_for":null,"keep_last_known_for":null,"stale_while_revalidate":0.0},"initial":false,"loader":false,"migrations":[1],"partitioned":false,"path":"price","refresh":{"across_processes":false,"backoff":1.0,"every":null,"max_backoff":30.0,"max_concurrent":null,"on_first_read":true,"on_signals":[],"timeout":30.0,"warm":[],"when_stale":true},"retention":{"payload_bytes":null,"positions":null,"revert_only":false,"revisions":null,"seconds":null},"sensitive":false,"shape":"int","skip_unchanged":false,"timer":false,"version":2},{"codec":false,"commands":[],"freshness":{"fresh_for":null,"keep_last_known_for":null,"stale_while_revalidate":0.0},"initial":false,"loader":false,"migrations":[],"partitioned":false,"path":"profile","refresh":{"across_processes":false,"backoff":1.0,"every":null,"max_backoff":30.0,"max_concurrent":null,"on_first_read":true,"on_signals":[],"timeout":30.0,"warm":[],"when_stale":true},"retention":{"payload_bytes":null,"positions":null,"revert_only":false,"revisions":null,"seconds":null},"sensitive":false,"shape":{"class":"Profile","fields":{"born":{"default":false,"type":"date"},"credit":{"default":false,"type":"Decimal"},"id":{"default":false,"type":"UUID"},"name":{"default":false,"type":"str"},"note":{"default":true,"type":{"union":["None","str"]}},"payment":{"default":false,"type":{"union":[{"class":"Card","fields":{"digits":{"default":false,"type":"str"}}},{"class":"Invoice","fields":{"days":{"default":false,"type":"int"}}}]}},"photo":{"default":false,"type":"bytes"},"scores":{"default":false,"type":{"dict":["int",{"list":"float"}]}},"seen":{"default":false,"type":"datetime"},"tags":{"default":false,"type":{"frozenset":"str"}},"tier":{"default":false,"type":{"enum":"Tier","members":{"GOLD":"gold"}}}}},"skip_unchanged":false,"timer":false,"version":1},{"codec":false,"commands":[],"freshness":{"fresh_for":60.0,"keep_last_known_for":null,"stale_while_revalidate":0.0},"initial":false,"loader":true,"migrations":[],"partitioned":true,"path":"rate","refresh":{"across_processes":false,"backoff":1.0,"every":null,"max_backoff":30.0,"max_concurrent":null,"on_first_read":true,"on_signals":[],"timeout":30.0,"warm":[],"when_stale":true},"retention":{"payload_bytes":null,"positions":null,"revert_only":false,"revisions":null,"seconds":null},"sensitive":false,"shape":"float","skip_unchanged":false,"timer":false,"version":1},{"codec":false,"commands":[],"freshness":{"fresh_for":null,"keep_last_known_for":null,"stale_while_revalidate":0.0},"initial":false,"loader":false,"migrations":[],"partitioned":false,"path":"recent","refresh":{"across_processes":false,"backoff":1.0,"every":null,"max_backoff":30.0,"max_concurrent":null,"on_first_read":true,"on_signals":[],"timeout":30.0,"warm":[],"when_stale":true},"retention":{"payload_bytes":null,"positions":null,"revert_only":false,"revisions":2,"seconds":15768000000.0},"sensitive":false,"shape":"int","skip_unchanged":false,"timer":false,"version":1},{"codec":false,"commands":[],"freshness":{"fresh_for":null,"keep_last_known_for":null,"stale_while_revalidate":0.0},"initial":false,"loader":false,"migrations":[],"partitioned":false,"path":"secret","refresh":{"across_processes":false,"backoff":1.0,"every":null,"max_backoff":30.0,"max_concurrent":null,"on_first_read":true,"on_signals":[],"timeout":30.0,"warm":[],"when_stale":true},"retention":{"payload_bytes":null,"positions":null,"revert_only":false,"revisions":null,"seconds":null},"sensitive":true,"shape":"str","skip_unchanged":false,"timer":false,"version":1}]}');
INSERT INTO statesman_cells VALUES (0, NULL, 'sensitive	shop	secret', 'true');
INSERT INTO statesman_cells VALUES (0, NULL, 'declared	shop	alarm', '{"since":1,"declarations":[{"version":1,"shape":{"class":"Alarm","fields":{"due":{"type":"datetime","default":false},"rings":{"type":"int","default":true}}},"outline":["record","Alarm",[],[],[["due",false,["scalar","datetime"]],["rings",true,["scalar","int"]]]]}]}');
INSERT INTO statesman_cells VALUES (0, NULL, 'declared	shop	bank/account', '{"since":1,"declarations":[{"version":1,"shape":"int","outline":["scalar","int"]}]}');
INSERT INTO statesman_cells VALUES (0, NULL, 'declared	shop	limit', '{"since":1,"declarations":[{"version":1,"shape":{"union":["None","int"]},"outline":["union",["scalar","int"],["scalar","NoneType"]]}]}');
INSERT INTO statesman_cells VALUES (0, NULL, 'declared	shop	price', '{"since":0,"declarations":[{"version":1,"shape":"int","outline":["scalar","int"]},{"version":2,"shape":"int","outline":["scalar","int"]}]}');
INSERT INTO statesman_cells VALUES (0, NULL, 'declared	shop	profile', '{"since":1,"declarations":[{"version":1,"shape":{"class":"Profile","fields":{"born":{"type":"date","default":false},"credit":{"type":"Decimal","default":false},"id":{"type":"UUID","default":false},"name":{"type":"str","default":false},"note":{"type":{"union":["None","str"]},"default":true},"payment":{"type":{"union":[{"class":"Card","fields":{"digits":{"type":"str","default":false}}},{"class":"Invoice","fields":{"days":{"type":"int","default":false}}}]},"default":false},"photo":{"type":"bytes","default":false},"scores":{"type":{"dict":["int",{"list":"float"}]},"default":false},"seen":{"type":"datetime","default":false},"tags":{"type":{"frozenset":"str"},"default":false},"tier":{"type":{"enum":"Tier","members":{"GOLD":"gold"}},"default":false}}},"outline":["record","Profile",[],[],[["name",false,["scalar","str"]],["tier",false,["scalar",["Tier",null,{"GOLD":"gold"}]]],["payment",false,["union",["record","Card",[],[],[["digits",false,["scalar","str"]]]],["record","Invoice",[],[],[["days",false,["scalar","int"]]]]]],["credit",false,["scalar","Decimal"]],["id",false,["scalar","UUID"]],["born",false,["scalar","date"]],["seen",false,["scalar","datetime"]],["photo",false,["scalar","bytes"]],["tags",false,["union",["array","frozenset",["scalar","str"]]]],["scores",false,["table","dict",["scalar","int"],["union",["array","list",["scalar","float"]]]]],["note",true,["union",["scalar","str"],["scalar","NoneType"]]]]]}]}');
INSERT INTO statesman_cells VALUES (0, NULL, 'declared	shop	rate', '{"since":1,"declarations":[{"version":1,"shape":"float","outline":["scalar","float"]}],"loaded":true}');
INSERT INTO statesman_cells VALUES (0, NULL, 'declared	shop	recent', '{"since":1,"declarations":[{"version":1,"shape":"int","outline":["scalar","int"]}]}');
INSERT INTO statesman_cells VALUES (0, NULL, 'declared	shop	secret', '{"since":1,"declarations":[{"version":1,"shape":"str","outline":["scalar","str"]}]}');
INSERT INTO statesman_cells VALUES (0, 1612396801000000, 'session	21060854854054', '1');
INSERT INTO statesman_cells VALUES (0, 17345836801000000, 'receipt	166212fcea7134368bd29c59	a0f8da67c9a914b30b9e2be1', '["631ad02c9e96dfd585bc70bc 000ceeb74beed6c9601ebd37",[["shop","secret",""],2,0,1577836801000000,5,5,null,1,null,null,0,null,null,28,0,19922392499968,0,null,null],null,0,true,null]');
INSERT INTO statesman_cells VALUES (0, 17345836801000000, 'receipt	be70ed1e9650c6ee8188457d	94ccaf5bd1dc02db207d09e7', '["fd9f15ebea194b06a6195869",[["shop","bank/account","first"],1,0,1577836801000000,0,2,null,1,null,null,0,null,"{\"by\":\"teller\"}",3,0,19922392499943,0,null,null],null,0,false,null]');
INSERT INTO statesman_cells VALUES (0, 17345836801000000, 'pin	be70ed1e9650c6ee8188457d	0000000000000001	94ccaf5bd1dc02db207d09e7', '2');
INSERT INTO statesman_cells VALUES (0, 17345836801000000, 'receipt	be70ed1e9650c6ee8188457d	8f38d453703a8a992d626aab', '["e15bcb6939ff82ed04dc5344",[["shop","bank/account","first"],2,1,1577836801000000,2,2,null,1,null,null,0,null,null,4,0,19922392499944,0,null,null],null,0,false,null]');
INSERT INTO statesman_cells VALUES (0, 17345836801000000, 'pin	be70ed1e9650c6ee8188457d	0000000000000002	8f38d453703a8a992d626aab', '2');
INSERT INTO statesman_cells VALUES (0, 17345836801000000, 'receipt	ad68bf3b24a9d91d963a08a2	0010e06ad7290cff4a25ae7b', '["",[["shop","bank/account",""],1,7,1577836801000000,0,0,null,1,null,null,0,null,null,7,0,19922392499946,0,null,null],null,0,true,null]');
INSERT INTO statesman_cells VALUES (0, 17345836801000000, 'receipt	be70ed1e9650c6ee8188457d	a7fea3076e5e5882cc40d8da', '["7cd2231cbfa164d33c48a628",[["shop","bank/account","first"],3,1,1577836801000000,4,2,null,1,null,null,0,null,null,5,1,19922392499945,0,null,null],[["shop","bank/account","first"],2,1,1577836801000000,2,2,null,1,null,null,0,null,null,4,0,19922392499944,0,null,null],1577836801000000,false,null]');
INSERT INTO statesman_cells VALUES (0, 17345836801000000, 'receipt	8aeec91b0e7e932cd060c4ed	a7fea3076e5e5882cc40d8da', '["7cd2231cbfa164d33c48a628",[["shop","bank/account","second"],1,1,1577836801000000,0,1,null,1,null,null,0,null,null,6,0,19922392499945,0,null,null],[["shop","bank/account","second"],0,4,0,0,0,null,1,null,null,0,null,null,0,0,0,0,null,null],1577836801000000,false,null]');
INSERT INTO statesman_cells VALUES (0, 17345836801000000, 'receipt	133027236cd3a00cd9ae1e10	097050eba9909f9e985364b9', '["7cd2231cbfa164d33c48a628",[["shop","limit","a"],1,0,1577836801000000,0,4,null,1,null,null,0,null,null,2,0,19922392499942,0,null,null],null,1577836801000000,false,null]');
INSERT INTO statesman_cells VALUES (0, 17345836801000000, 'pin	be70ed1e9650c6ee8188457d	0000000000000003	a7fea3076e5e5882cc40d8da', '2');
INSERT INTO statesman_cells VALUES (0, 17345836801000000, 'pin	be70ed1e9650c6ee8188457d	0000000000000002	a7fea3076e5e5882cc40d8da', '2');
INSERT INTO statesman_cells VALUES (0, 17345836801000000, 'pin	8aeec91b0e7e932cd060c4ed	0000000000000001	a7fea3076e5e5882cc40d8da', '1');
INSERT INTO statesman_cells VALUES (0, 17345836801000000, 'pin	133027236cd3a00cd9ae1e10	0000000000000001	097050eba9909f9e985364b9', '4');
INSERT INTO statesman_cells VALUES (0, 1612396800000000, 'outcome	44146210169113', '[19922392499972, 31, 1577836801000000, 44146210169113, 21, 0, 0]');
INSERT INTO statesman_cells VALUES (0, NULL, 'epoch	shop	rate', '[1,["\u0000i1:000b6be21e24dc4a0b3ba604"],0]');
INSERT INTO statesman_cells VALUES (0, NULL, 'pruned	shop	secret', '27');
INSERT INTO statesman_cells VALUES (0, NULL, 'pruned	shop	recent', '30');
INSERT INTO statesman_cells VALUES (0, NULL, 'sweep	shop	alarm	counts	50,,,', '32');
INSERT INTO statesman_cells VALUES (0, NULL, 'sweep	shop	limit	counts	50,,,', '32');
INSERT INTO statesman_cells VALUES (0, NULL, 'sweep	shop	price	counts	50,,,', '32');
INSERT INTO statesman_cells VALUES (0, NULL, 'sweep	shop	profile	counts	50,,,', '32');
INSERT INTO statesman_cells VALUES (0, NULL, 'sweep	shop	rate	counts	50,,,', '32');
INSERT INTO statesman_cells VALUES (0, NULL, 'sweep	shop	recent	counts	2,15768000000.0,,', '32');
INSERT INTO statesman_cells VALUES (0, NULL, 'sweep	shop	secret	counts	1,,,', '32');
INSERT INTO statesman_cells VALUES (0, NULL, 'declared	depot	device', '{"since":32,"declarations":[{"version":1,"shape":{"class":"Device","fields":{"battery":{"type":"int","default":false},"events":{"type":{"tuple":"str"},"default":true},"offline_at":{"type":{"union":["None","datetime"]},"default":true},"report_at":{"type":{"union":["None","datetime"]},"default":true},"site":{"type":"str","default":false},"tags":{"type":"tuple[str, ...]","default":true}}},"outline":["record","Device",[],[],[["site",false,["scalar","str"]],["battery",false,["scalar","int"]],["tags",true,["array","tuple",["scalar","str"]]],["offline_at",true,["union",["scalar","datetime"],["scalar","NoneType"]]],["report_at",true,["union",["scalar","datetime"],["scalar","NoneType"]]],["events",true,["array","tuple",["scalar","str"]]]]]}]}');
INSERT INTO statesman_cells VALUES (0, NULL, 'declared	depot	reminders', '{"since":32,"declarations":[{"version":1,"shape":{"tuple":"datetime"},"outline":["array","tuple",["scalar","datetime"]]}]}');
INSERT INTO statesman_cells VALUES (0, 1612396810000000, 'session	44146210169113', '32');
INSERT INTO statesman_cells VALUES (0, 1612396800000000, 'outcome	57511906065350', '[38454784015785, 35, 1577836810000000, 22523188027724, 32, 0, 0]');
INSERT INTO statesman_cells VALUES (0, 1612396800000000, 'outcome	22523188027724', '[11755735689180, 34, 1577836810000000, 22523188027724, 32, 0, 0]');
INSERT INTO statesman_cells VALUES (0, NULL, 'entry	depot	device	index:91fa7236d575	N2G5!old	9c1961130cfae88c62b9e809', '"old"');
INSERT INTO statesman_cells VALUES (0, NULL, 'manifest	depot', '{"fingerprint":"b5d10895b9388249a65cac2846856455d4dfed1b6d80e470a81888c0cf0aceb4","root":"depot","states":[{"codec":false,"commands":[],"freshness":{"fresh_for":null,"keep_last_known_for":null,"stale_while_revalidate":0.0},"indexes":[{"fields":["battery"],"forms":["json"],"id":"91fa7236d575","kinds":["N"],"types":["int"],"version":1},{"fields":["site","battery"],"forms":["json","json"],"id":"1328819f3f7c","kinds":["S","N"],"types":["str","int"],"version":1},{"fields":["tags"],"forms":["json"],"id":"7555e7afac5b","kinds":["S"],"types":["str"],"version":1}],"initial":false,"loader":false,"migrations":[],"partitioned":true,"path":"device","refresh":{"across_processes":false,"backoff":1.0,"every":null,"max_backoff":30.0,"max_concurrent":null,"on_first_read":true,"on_signals":[],"timeout":30.0,"warm":[],"when_stale":true},"retention":{"payload_bytes":null,"positions":null,"revert_only":false,"revisions":null,"seconds":null},"sensitive":false,"shape":{"class":"Device","fields":{"battery":{"default":false,"type":"int"},"events":{"default":true,"type":{"tuple":"str"}},"offline_at":{"default":true,"type":{"union":["None","datetime"]}},"report_at":{"default":true,"type":{"union":["None","datetime"]}},"site":{"default":false,"type":"str"},"tags":{"default":true,"type":"tuple[str, ...]"}}},"skip_unchanged":false,"timer":["offline","report"],"version":1},{"codec":false,"commands":["Note"],"freshness":{"fresh_for":null,"keep_last_known_for":null,"stale_while_revalidate":0.0},"initial":false,"loader":true,"migrations":[],"partitioned":true,"path":"inbox","refresh":{"across_processes":true,"backoff":1.0,"every":null,"max_backoff":30.0,"max_concurrent":null,"on_first_read":true,"on_signals":[],"timeout":3600.0,"warm":[],"when_stale":true},"retention":{"payload_bytes":null,"positions":null,"revert_only":false,"revisions":null,"seconds":null},"sensitive":false,"shape":{"tuple":"str"},"skip_unchanged":false,"timer":false,"version":1},{"codec":false,"commands":[],"freshness":{"fresh_for":null,"keep_last_known_for":null,"stale_while_revalidate":0.0},"initial":false,"loader":false,"migrations":[],"partitioned":false,"path":"label","refresh":{"across_processes":false,"backoff":1.0,"every":null,"max_backoff":30.0,"max_concurrent":null,"on_first_read":true,"on_signals":[],"timeout":30.0,"warm":[],"when_stale":true},"retention":{"payload_bytes":null,"positions":null,"revert_only":false,"revisions":null,"seconds":null},"sensitive":false,"shape":{"class":"Label","fields":{"colour":{"default":true,"type":"str"},"text":{"default":false,"type":"str"}}},"skip_unchanged":false,"timer":false,"version":1},{"codec":false,"commands":[],"expire_after":60.0,"freshness":{"fresh_for":null,"keep_last_known_for":null,"stale_while_revalidate":0.0},"initial":false,"loader":false,"migrations":[],"partitioned":true,"path":"login","refresh":{"across_processes":false,"backoff":1.0,"every":null,"max_backoff":30.0,"max_concurrent":null,"on_first_read":true,"on_signals":[],"timeout":30.0,"warm":[],"when_stale":true},"retention":{"payload_bytes":null,"positions":null,"revert_only":false,"revisions":null,"seconds":null},"sensitive":false,"shape":"str","skip_unchanged":false,"timer":false,"version":1},{"codec":false,"commands":[],"expire_after":15768000000.0,"freshness":{"fresh_for":null,"keep_last_known_for":null,"stale_while_revalidate":0.0},"initial":false,"loader":false,"migrations":[],"partitioned":true,"path":"member","refresh":{"across_processes":false,"backoff":1.0,"every":null,"max_backoff":30.0,"max_concurrent":null,"on_first_read":true,"on_signals":[],"timeout":30.0,"warm":[],"when_stale":true},"retention":{"payload_bytes":null,"positions":null,"revert_only":false,"revisions":null,"seconds":null},"sensitive":false,"shape":"str","skip_unchanged":false,"timer":false,"version":1},{"codec":false,"commands":["Note"],"effects":["Refund","Ship"],"freshness":{"fresh_for":null,"keep_last_known_for":null,"stale_while_revalidate":0.0},"initial":true,"loader":false,"migrations":[],"partitioned":true,"path":"order","refresh":{"across_processes":false,"backoff":1.0,"every":null,"max_backoff":30.0,"max_concurrent":null,"on_first_read":true,"on_signals":[],"timeout":30.0,"warm":[],"when_stale":true},"retention":{"payload_bytes":null,"positions":null,"revert_only":false,"revisions":null,"seconds":null},"sensitive":false,"shape":{"tuple":"str"},"skip_unchanged":false,"timer":false,"version":1},{"codec":false,"commands":["Note"],"effects":["Ship"],"freshness":{"fresh_for":null,"keep_last_known_for":null,"stale_while_revalidate":0.0},"initial":true,"loader":false,"migrations":[],"partitioned":false,"path":"parcel","refresh":{"across_processes":false,"backoff":1.0,"every":null,"max_backoff":30.0,"max_concurrent":null,"on_first_read":true,"on_signals":[],"timeout":30.0,"warm":[],"when_stale":true},"retention":{"payload_bytes":null,"positions":null,"revert_only":false,"revisions":null,"seconds":null},"sensitive":false,"shape":{"tuple":"str"},"skip_unchanged":false,"timer":false,"version":1},{"codec":true,"commands":[],"freshness":{"fresh_for":null,"keep_last_known_for":null,"stale_while_revalidate":0.0},"initial":false,"loader":false,"migrations":[1],"partitioned":false,"path":"ratio","refresh":{"across_processes":false,"backoff":1.0,"every":null,"max_backoff":30.0,"max_concurrent":null,"on_first_read":true,"on_signals":[],"timeout":30.0,"warm":[],"when_stale":true},"retention":{"payload_bytes":null,"positions":null,"revert_only":false,"revisions":null,"seconds":null},"sensitive":false,"shape":{"class":"complex","fields":{}},"skip_unchanged":false,"timer":false,"version":2},{"codec":false,"commands":[],"freshness":{"fresh_for":null,"keep_last_known_for":null,"stale_while_revalidate":0.0},"initial":false,"loader":false,"migrations":[],"partitioned":true,"path":"reminders","refresh":{"across_processes":false,"backoff":1.0,"every":null,"max_backoff":30.0,"max_concurrent":null,"on_first_read":true,"on_signals":[],"timeout":30.0,"warm":[],"when_stale":true},"retention":{"payload_bytes":null,"positions":null,"revert_only":false,"revisions":null,"seconds":null},"sensitive":false,"shape":{"tuple":"datetime"},"skip_unchanged":false,"timer":true,"version":1},{"codec":false,"commands":[],"freshness":{"fresh_for":null,"keep_last_known_for":null,"stale_while_revalidate":0.0},"indexes":[{"fields":["address"],"forms":[null],"id":"6896cad0d0d3","kinds":["P"],"types":["IPv4Address"],"version":1},{"fields":["aware"],"forms":["datetime"],"id":"c419fb2bcd1a","kinds":["LM"],"types":["datetime"],"version":1},{"fields":["clock"],"forms":["time"],"id":"874381d957e5","kinds":["HI"],"types":["time"],"version":1},{"fields":["data"],"forms":["bytes"],"id":"7dc147678b81","kinds":["Y"],"types":["bytes"],"version":1},{"fields":["day"],"forms":["date"],"id":"e787b768eb7e","kinds":["D"],"types":["date"],"version":1},{"fields":["duration"],"forms":["timedelta"],"id":"cc2299a49ba5","kinds":["E"],"types":["timedelta"],"version":1},{"fields":["empty"],"forms":["json"],"id":"76eb0adc7542","kinds":["S"],"types":["str"],"version":1},{"fields":["flag"],"forms":["json"],"id":"beac59ee96c9","kinds":["B"],"types":["bool"],"version":1},{"fields":["id"],"forms":["UUID"],"id":"db3c857b8bf6","kinds":["U"],"types":["UUID"],"version":1},{"fields":["interface"],"forms":[null],"id":"b3da4cdd34b7","kinds":["Q"],"types":["IPv4Interface"],"version":1},{"fields":["naive"],"forms":["datetime"],"id":"288a2096cd67","kinds":["LM"],"types":["datetime"],"version":1},{"fields":["network"],"forms":[null],"id":"4f60d6faa1e4","kinds":["R"],"types":["IPv6Network"],"version":1},{"fields":["nothing"],"forms":["json"],"id":"b2ef4b9a018f","kinds":["AN"],"types":["None | int"],"version":1},{"fields":["number"],"forms":["Decimal"],"id":"0bd2490eb2b9","kinds":["N"],"types":["Decimal"],"version":1},{"fields":["path"],"forms":[null],"id":"909022114537","kinds":["F"],"types":["PurePosixPath"],"version":1},{"fields":["text"],"forms":["json"],"id":"1b27c1151357","kinds":["S"],"types":["str"],"version":1},{"fields":["utc_clock"],"forms":["time"],"id":"14203cf67dcb","kinds":["HI"],"types":["time"],"version":1},{"fields":["zone"],"forms":[null],"id":"e927eb636bf0","kinds":["Z"],"types":["ZoneInfo"],"version":1}],"initial":false,"loader":false,"migrations":[],"partitioned":true,"path":"specimen","refresh":{"across_processes":false,"backoff":1.0,"every":null,"max_backoff":30.0,"max_concurrent":null,"on_first_read":true,"on_signals":[],"timeout":30.0,"warm":[],"when_stale":true},"retention":{"payload_bytes":null,"positions":null,"revert_only":false,"revisions":null,"seconds":null},"sensitive":false,"shape":{"class":"Specimen","fields":{"address":{"default":true,"type":"IPv4Address"},"aware":{"default":true,"type":"datetime"},"clock":{"default":true,"type":"time"},"data":{"default":true,"type":"bytes"},"day":{"default":true,"type":"date"},"duration":{"default":true,"type":"timedelta"},"empty":{"default":true,"type":{"tuple":"str"}},"flag":{"default":true,"type":"bool"},"id":{"default":true,"type":"UUID"},"interface":{"default":true,"type":"IPv4Interface"},"naive":{"default":true,"type":"datetime"},"network":{"default":true,"type":"IPv6Network"},"nothing":{"default":true,"type":{"union":["None","int"]}},"number":{"default":true,"type":"Decimal"},"path":{"default":true,"type":"PurePosixPath"},"text":{"default":true,"type":"str"},"utc_clock":{"default":true,"type":"time"},"zone":{"default":true,"type":"ZoneInfo"}}},"skip_unchanged":false,"timer":false,"version":1},{"codec":false,"commands":["Add"],"freshness":{"fresh_for":null,"keep_last_known_for":null,"stale_while_revalidate":0.0},"initial":true,"loader":false,"migrations":[],"partitioned":true,"path":"stock","refresh":{"across_processes":false,"backoff":1.0,"every":null,"max_backoff":30.0,"max_concurrent":null,"on_first_read":true,"on_signals":[],"timeout":30.0,"warm":[],"when_stale":true},"retention":{"payload_bytes":null,"positions":1,"revert_only":false,"revisions":2,"seconds":null},"sensitive":false,"shape":"int","skip_unchanged":false,"timer":false,"version":1},{"codec":false,"commands":["Rename"],"freshness":{"fresh_for":null,"keep_last_known_for":null,"stale_while_revalidate":0.0},"indexes":[{"fields":["owner"],"forms":["json"],"id":"cefd1039a6ec","kinds":["S"],"types":["str"],"version":1}],"initial":false,"loader":true,"migrations":[],"partitioned":true,"path":"token","refresh":{"across_processes":false,"backoff":1.0,"every":null,"max_backoff":30.0,"max_concurrent":null,"on_first_read":true,"on_signals":[],"repeatable":false,"timeout":30.0,"warm":[],"when_stale":true},"retention":{"payload_bytes":null,"positions":null,"revert_only":false,"revisions":null,"seconds":null},"sensitive":true,"shape":{"class":"Token","fields":{"owner":{"default":false,"type":"str"}}},"skip_unchanged":false,"timer":false,"version":1}]}');
INSERT INTO statesman_cells VALUES (0, NULL, 'sensitive	depot	token', 'true');
INSERT INTO statesman_cells VALUES (0, NULL, 'declared	depot	inbox', '{"since":35,"declarations":[{"version":1,"shape":{"tuple":"str"},"outline":["array","tuple",["scalar","str"]]}],"loaded":true}');
INSERT INTO statesman_cells VALUES (0, NULL, 'declared	depot	label', '{"since":32,"declarations":[{"version":1,"shape":{"class":"PlainLabel","fields":{"text":{"type":"str","default":false}}},"outline":["record","PlainLabel",[],[],[["text",false,["scalar","str"]]]]},{"version":1,"shape":{"class":"Label","fields":{"colour":{"type":"str","default":true},"text":{"type":"str","default":false}}},"outline":["record","Label",[],[],[["text",false,["scalar","str"]],["colour",true,["scalar","str"]]]]}]}');
INSERT INTO statesman_cells VALUES (0, NULL, 'declared	depot	login', '{"since":35,"declarations":[{"version":1,"shape":"str","outline":["scalar","str"]}]}');
INSERT INTO statesman_cells VALUES (0, NULL, 'declared	depot	member', '{"since":35,"declarations":[{"version":1,"shape":"str","outline":["scalar","str"]}]}');
INSERT INTO statesman_cells VALUES (0, NULL, 'declared	depot	order', '{"since":35,"declarations":[{"version":1,"shape":{"tuple":"str"},"outline":["array","tuple",["scalar","str"]]}]}');
INSERT INTO statesman_cells VALUES (0, NULL, 'declared	depot	ratio', '{"since":35,"declarations":[{"version":2,"shape":{"class":"complex","fields":{}},"has_codec":true,"validates":true}]}');
INSERT INTO statesman_cells VALUES (0, NULL, 'declared	depot	specimen', '{"since":35,"declarations":[{"version":1,"shape":{"class":"Specimen","fields":{"address":{"type":"IPv4Address","default":true},"aware":{"type":"datetime","default":true},"clock":{"type":"time","default":true},"data":{"type":"bytes","default":true},"day":{"type":"date","default":true},"duration":{"type":"timedelta","default":true},"empty":{"type":{"tuple":"str"},"default":true},"flag":{"type":"bool","default":true},"id":{"type":"UUID","default":true},"interface":{"type":"IPv4Interface","default":true},"naive":{"type":"datetime","default":true},"network":{"type":"IPv6Network","default":true},"nothing":{"type":{"union":["None","int"]},"default":true},"number":{"type":"Decimal","default":true},"path":{"type":"PurePosixPath","default":true},"text":{"type":"str","default":true},"utc_clock":{"type":"time","default":true},"zone":{"type":"ZoneInfo","default":true}}},"outline":["record","Specimen",[],[],[["nothing",true,["union",["scalar","int"],["scalar","NoneType"]]],["empty",true,["array","tuple",["scalar","str"]]],["flag",true,["scalar","bool"]],["number",true,["scalar","Decimal"]],["text",true,["scalar","str"]],["path",true,["scalar","PurePosixPath"]],["zone",true,["scalar","ZoneInfo"]],["day",true,["scalar","date"]],["naive",true,["scalar","datetime"]],["aware",true,["scalar","datetime"]],["clock",true,["scalar","time"]],["utc_clock",true,["scalar","time"]],["duration",true,["scalar","timedelta"]],["id",true,["scalar","UUID"]],["data",true,["scalar","bytes"]],["address",true,["scalar","IPv4Address"]],["interface",true,["scalar","IPv4Interface"]],["network",true,["scalar","IPv6Network"]]]]}]}');
INSERT INTO statesman_cells VALUES (0, NULL, 'declared	depot	stock', '{"since":35,"declarations":[{"version":1,"shape":"int","outline":["scalar","int"]}]}');
INSERT INTO statesman_cells VALUES (0, NULL, 'declared	depot	token', '{"since":35,"declarations":[{"version":1,"shape":{"class":"Token","fields":{"owner":{"type":"str","default":false}}},"outline":["record","Token",[],[],[["owner",false,["scalar","str"]]]]}],"loaded":true,"unrepeatable":true}');
INSERT INTO statesman_cells VALUES (0, NULL, 'entry	depot	device	index:1328819f3f7c	Srome!N2G5!old	9c1961130cfae88c62b9e809', '"old"');
INSERT INTO statesman_cells VALUES (0, NULL, 'ranks	depot	device	9c1961130cfae88c62b9e809', '{"index:1328819f3f7c":["Srome!N2G5!old"],"index:91fa7236d575":["N2G5!old"]}');
INSERT INTO statesman_cells VALUES (0, NULL, 'listed	depot	reminders', '{"timer:":[35,1]}');
INSERT INTO statesman_cells VALUES (0, NULL, 'entry	depot	reminders	timer:	10059b09988de400	bb81b30ee2e4a4fb591f6184', '"unlisted"');
INSERT INTO statesman_cells VALUES (0, NULL, 'ranks	depot	reminders	bb81b30ee2e4a4fb591f6184', '{"timer:":["10059b09988de400"]}');
INSERT INTO statesman_cells VALUES (0, NULL, 'unwanted	depot	device', '{"index:91fa7236d575":1577836810000000}');
INSERT INTO statesman_cells VALUES (0, 17345836810000000, 'receipt	52f955400067ddac97a7676e	59c58c83be8b00f80c20ba97', '["14a9550a3fac58ba12cbab28",[["depot","stock","tea"],1,0,1577836810000000,0,1,null,1,null,null,0,null,null,39,0,22332278110156,0,null,null],null,0,false,null]');
INSERT INTO statesman_cells VALUES (0, 1612396800000000, 'outcome	64500669173030', '[24517625640933, 35, 1577836810000000, 22523188027724, 32, 0, 0]');
INSERT INTO statesman_cells VALUES (0, NULL, 'consumer	depot	audit', '{"positions":{"login":35,"ratio":35},"paths":["login"],"origin":0,"spared_until":1577836815000000}');
INSERT INTO statesman_cells VALUES (0, 1612396810000000, 'session	22523188027724', '35');
INSERT INTO statesman_cells VALUES (0, 17345836810000000, 'receipt	52f955400067ddac97a7676e	d50acdbc6faabc75ee57131d', '["97e305636f8cdf98f81ab620",[["depot","stock","tea"],3,1,1577836810000000,2,2,null,1,null,null,0,null,null,41,0,22332278110158,0,null,null],null,0,false,null]');
INSERT INTO statesman_cells VALUES (0, 17345836810000000, 'receipt	e7f8974eea4e37104294c0fb	d430de7bd3fc5e188bcb1425', '["8b11e7cdfb63bfa2bba2b7e2",[["depot","token","ada"],2,1,1577836810000000,15,15,null,1,null,null,256,null,null,43,0,22332278110162,0,null,null],null,0,true,"\"eve\""]');
INSERT INTO statesman_cells VALUES (0, 17345836810000000, 'receipt	52f955400067ddac97a7676e	1889007c7db3c7e167f78e68', '["4ac636a01fa77460125c1d7f",[["depot","stock","tea"],2,1,1577836810000000,1,1,null,1,null,null,0,null,null,40,0,22332278110157,0,null,null],null,0,true,"7"]');
INSERT INTO statesman_cells VALUES (0, 17345836810000000, 'pin	52f955400067ddac97a7676e	0000000000000003	d50acdbc6faabc75ee57131d', '2');
INSERT INTO statesman_cells VALUES (0, 17345836810000000, 'pin	e7f8974eea4e37104294c0fb	0000000000000002	d430de7bd3fc5e188bcb1425', '0');
INSERT INTO statesman_cells VALUES (0, NULL, 'pruned	depot	token', '42');
INSERT INTO statesman_cells VALUES (0, NULL, 'entry	depot	device	timer:report	10059b09988de400	0704551d1bf3cc2b87ba45f8', '"fired"');
INSERT INTO statesman_cells VALUES (0, NULL, 'ranks	depot	device	2719072539e0fe45ac8bf327', '{"index:1328819f3f7c":["Soslo!N2G15!overdue"],"timer:offline":["10059b09988de400"],"timer:report":["10059b09987ea1c0"]}');
INSERT INTO statesman_cells VALUES (0, NULL, 'gone	depot	login	000000000000003c', '[1577836810000000,60,[["deleted",2]]]');
INSERT INTO statesman_cells VALUES (0, NULL, 'erased', '61');
INSERT INTO statesman_cells VALUES (0, NULL, 'listed	depot	token', '{"secret:cefd1039a6ec":[45,1]}');
INSERT INTO statesman_cells VALUES (0, NULL, 'entry	depot	token	secret:cefd1039a6ec	51233497ef8fb715f5ca84d0!ada	e7f8974eea4e37104294c0fb', '"ada"');
INSERT INTO statesman_cells VALUES (0, NULL, 'ranks	depot	token	e7f8974eea4e37104294c0fb', '{"secret:cefd1039a6ec":["51233497ef8fb715f5ca84d0!ada"]}');
INSERT INTO statesman_cells VALUES (0, NULL, 'listed	depot	specimen', '{"index:0bd2490eb2b9":[45,1],"index:14203cf67dcb":[45,1],"index:1b27c1151357":[45,1],"index:288a2096cd67":[45,1],"index:4f60d6faa1e4":[45,1],"index:6896cad0d0d3":[45,1],"index:76eb0adc7542":[45,1],"index:7dc147678b81":[45,1],"index:874381d957e5":[45,1],"index:909022114537":[45,1],"index:b2ef4b9a018f":[45,1],"index:b3da4cdd34b7":[45,1],"index:beac59ee96c9":[45,1],"index:c419fb2bcd1a":[45,1],"index:cc2299a49ba5":[45,1],"index:db3c857b8bf6":[45,1],"index:e787b768eb7e":[45,1],"index:e927eb636bf0":[45,1]}');
INSERT INTO statesman_cells VALUES (0, NULL, 'entry	depot	specimen	index:db3c857b8bf6	U00000000000000000000000000000007!one	870609cb739c2cbd33b6cce2', '"one"');
INSERT INTO statesman_cells VALUES (0, NULL, 'entry	depot	specimen	index:874381d957e5	H80000000a7a358200!one	870609cb739c2cbd33b6cce2', '"one"');
INSERT INTO statesman_cells VALUES (0, NULL, 'entry	depot	specimen	index:c419fb2bcd1a	M80005a6f8ccb3f800!one	870609cb739c2cbd33b6cce2', '"one"');
INSERT INTO statesman_cells VALUES (0, NULL, 'entry	depot	specimen	index:e927eb636bf0	ZEurope/Oslo!one	870609cb739c2cbd33b6cce2', '"one"');
INSERT INTO statesman_cells VALUES (0, NULL, 'entry	depot	specimen	index:cc2299a49ba5	E7fffffffffaa2b580!one	870609cb739c2cbd33b6cce2', '"one"');
INSERT INTO statesman_cells VALUES (0, NULL, 'entry	depot	specimen	index:b2ef4b9a018f	A!one	870609cb739c2cbd33b6cce2', '"one"');
INSERT INTO statesman_cells VALUES (0, NULL, 'entry	depot	specimen	index:0bd2490eb2b9	N0E894~!one	870609cb739c2cbd33b6cce2', '"one"');
INSERT INTO statesman_cells VALUES (0, NULL, 'entry	depot	specimen	index:7dc147678b81	Y00ff!one	870609cb739c2cbd33b6cce2', '"one"');
INSERT INTO statesman_cells VALUES (0, NULL, 'entry	depot	specimen	index:909022114537	F/a/b!one	870609cb739c2cbd33b6cce2', '"one"');
INSERT INTO statesman_cells VALUES (0, NULL, 'entry	depot	specimen	index:4f60d6faa1e4	R620010db800000000000000000000000020!one	870609cb739c2cbd33b6cce2', '"one"');
INSERT INTO statesman_cells VALUES (0, NULL, 'entry	depot	specimen	index:6896cad0d0d3	P4000000000000000000000000c0000201!one	870609cb739c2cbd33b6cce2', '"one"');
INSERT INTO statesman_cells VALUES (0, NULL, 'entry	depot	specimen	index:14203cf67dcb	I80000000a7a358200!one	870609cb739c2cbd33b6cce2', '"one"');
INSERT INTO statesman_cells VALUES (0, NULL, 'entry	depot	specimen	index:beac59ee96c9	B1!one	870609cb739c2cbd33b6cce2', '"one"');
INSERT INTO statesman_cells VALUES (0, NULL, 'entry	depot	specimen	index:288a2096cd67	L7fffee0f22db32000!one	870609cb739c2cbd33b6cce2', '"one"');
INSERT INTO statesman_cells VALUES (0, NULL, 'entry	depot	specimen	index:e787b768eb7e	D0b15e5!one	870609cb739c2cbd33b6cce2', '"one"');
INSERT INTO statesman_cells VALUES (0, NULL, 'entry	depot	specimen	index:b3da4cdd34b7	Q4000000000000000000000000c000020118!one	870609cb739c2cbd33b6cce2', '"one"');
INSERT INTO statesman_cells VALUES (0, NULL, 'entry	depot	specimen	index:1b27c1151357	SZo~c3~ab#21#20~7exxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"f109ad818d784d7aa20eaa30!one	870609cb739c2cbd33b6cce2', '"one"');
INSERT INTO statesman_cells VALUES (0, NULL, 'ranks	depot	specimen	870609cb739c2cbd33b6cce2', '{"index:0bd2490eb2b9":["N0E894~!one"],"index:14203cf67dcb":["I80000000a7a358200!one"],"index:1b27c1151357":["SZo~c3~ab#21#20~7exxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx\"f109ad818d784d7aa20eaa30!one"],"index:288a2096cd67":["L7fffee0f22db32000!one"],"index:4f60d6faa1e4":["R620010db800000000000000000000000020!one"],"index:6896cad0d0d3":["P4000000000000000000000000c0000201!one"],"index:7dc147678b81":["Y00ff!one"],"index:874381d957e5":["H80000000a7a358200!one"],"index:909022114537":["F/a/b!one"],"index:b2ef4b9a018f":["A!one"],"index:b3da4cdd34b7":["Q4000000000000000000000000c000020118!one"],"index:beac59ee96c9":["B1!one"],"index:c419fb2bcd1a":["M80005a6f8ccb3f800!one"],"index:cc2299a49ba5":["E7fffffffffaa2b580!one"],"index:db3c857b8bf6":["U00000000000000000000000000000007!one"],"index:e787b768eb7e":["D0b15e5!one"],"index:e927eb636bf0":["ZEurope/Oslo!one"]}');
INSERT INTO statesman_cells VALUES (0, NULL, 'entry	depot	device	timer:offline	103d9ff258cbc000	b9de68260e77e6989eed2007', '"later"');
INSERT INTO statesman_cells VALUES (0, NULL, 'entry	depot	device	index:1328819f3f7c	Soslo!N2G8!fired	0704551d1bf3cc2b87ba45f8', '"fired"');
INSERT INTO statesman_cells VALUES (0, NULL, 'entry	depot	device	index:7555e7afac5b	Sbeta!fired	0704551d1bf3cc2b87ba45f8', '"fired"');
INSERT INTO statesman_cells VALUES (0, NULL, 'ranks	depot	device	0704551d1bf3cc2b87ba45f8', '{"index:1328819f3f7c":["Soslo!N2G8!fired"],"index:7555e7afac5b":["Sbeta!fired"],"timer:report":["10059b09988de400"]}');
INSERT INTO statesman_cells VALUES (0, NULL, 'ranks	depot	device	b9de68260e77e6989eed2007', '{"index:1328819f3f7c":["Soslo!N2F5!later"],"index:7555e7afac5b":["Sbeta!later","Sroof!later"],"timer:offline":["103d9ff258cbc000"]}');
INSERT INTO statesman_cells VALUES (0, NULL, 'epoch	depot	device', '[1,[["index:7555e7afac5b",1,"771d"]],0]');
INSERT INTO statesman_cells VALUES (0, NULL, 'entry	depot	device	timer:offline	10059b09988de400	2719072539e0fe45ac8bf327', '"overdue"');
INSERT INTO statesman_cells VALUES (0, NULL, 'entry	depot	device	timer:report	10059b09987ea1c0	2719072539e0fe45ac8bf327', '"overdue"');
INSERT INTO statesman_cells VALUES (0, NULL, 'entry	depot	device	index:1328819f3f7c	Soslo!N2G15!overdue	2719072539e0fe45ac8bf327', '"overdue"');
INSERT INTO statesman_cells VALUES (0, NULL, 'listed	depot	device', '{"index:1328819f3f7c":[47,4],"index:7555e7afac5b":[47,4],"index:91fa7236d575":[35,1],"timer:offline":[47,4],"timer:report":[47,4]}');
INSERT INTO statesman_cells VALUES (0, NULL, 'entry	depot	device	index:1328819f3f7c	Soslo!N2F5!later	b9de68260e77e6989eed2007', '"later"');
INSERT INTO statesman_cells VALUES (0, NULL, 'entry	depot	device	index:7555e7afac5b	Sroof!later	b9de68260e77e6989eed2007', '"later"');
INSERT INTO statesman_cells VALUES (0, NULL, 'entry	depot	device	index:7555e7afac5b	Sbeta!later	b9de68260e77e6989eed2007', '"later"');
INSERT INTO statesman_cells VALUES (0, 1612396800000000, 'outcome	53711887028228', '[22332278110276, 63, 1577836810000000, 53711887028228, 63, 0, 0]');
INSERT INTO statesman_cells VALUES (0, NULL, 'gone	depot	login	000000000000003d', '[1577836810000000,61,[["again",2]]]');
INSERT INTO statesman_cells VALUES (0, NULL, 'stuck	depot	a66581bd4b02351563787b820059b08d3dbe300000000010729d811d9f0', '{"id":"a66581bd4b02351563787b820059b08d3dbe300000000010729d811d9f0","kind":"effect","path":"order","partition":"parked","name":"Refund","body":{"item":"tea"},"attempts":1,"error":"{\"type\":\"ConnectionError\",\"message\":\"no route\"}","since":1577837100000000,"parked":true}');
INSERT INTO statesman_cells VALUES (0, NULL, 'delayed	depot	03d9ff26aad6300000000010729d811d9f23603c1f8b4707351cbb10252', '{"id":"3603c1f8b4707351cbb1025203d9ff26aad6300000000010729d811d9f2","kind":"message","path":"stock","partition":"delayed","name":"Add","body":{"amount":100}}');
INSERT INTO statesman_cells VALUES (0, NULL, 'awaited	depot	3603c1f8b4707351cbb1025203d9ff26aad6300000000010729d811d9f2', '0');
INSERT INTO statesman_cells VALUES (0, NULL, 'effect	depot	order	a4436d6c50a6007b8e6da9830059b08d3dbe300000000010729d811d9f3', '{"id":"a4436d6c50a6007b8e6da9830059b08d3dbe300000000010729d811d9f3","kind":"effect","path":"order","partition":"running","name":"Ship","body":{"item":"tea"}}');
INSERT INTO statesman_cells VALUES (0, NULL, 'effect	depot	order	a4436d6c50a6007b8e6da9830059b08d3dbe300000000010729d811d9f4', '{"id":"a4436d6c50a6007b8e6da9830059b08d3dbe300000000010729d811d9f4","kind":"effect","path":"order","partition":"running","name":"Ship","body":{"item":"jam"}}');
INSERT INTO statesman_cells VALUES (0, NULL, 'mail	depot	inbox	cd63d8652d20ddbf3363d1c50059b08d3dbe300000000010729d811d9f5', '{"id":"cd63d8652d20ddbf3363d1c50059b08d3dbe300000000010729d811d9f5","kind":"message","path":"inbox","partition":"waiting","name":"Note","body":{"text":"first"},"trace":"00-431479d5b5f0da161c82cc0a25879927-2162cab8d2cb202e-03"}');
INSERT INTO statesman_cells VALUES (0, 1577837105000000, 'lease	effects	a4436d6c50a6007b8e6da983', '"6d3e1ae3324f013c50d405db 1"');
INSERT INTO statesman_cells VALUES (0, NULL, 'mail	depot	inbox	cd63d8652d20ddbf3363d1c50059b08d3dbe300000000010729d811d9f6', '{"id":"cd63d8652d20ddbf3363d1c50059b08d3dbe300000000010729d811d9f6","kind":"message","path":"inbox","partition":"waiting","name":"Note","body":{"text":"second"},"trace":"00-431479d5b5f0da161c82cc0a25879927-2162cab8d2cb202e-03"}');
INSERT INTO statesman_cells VALUES (0, 1577837105000000, 'lease	load	cd63d8652d20ddbf3363d1c5', '"38f937d3f569468eb7978b67 1"');
INSERT INTO statesman_cells VALUES (0, NULL, 'declared	depot	parcel', '{"since":64,"declarations":[{"version":2,"shape":{"tuple":"str"},"outline":["array","tuple",["scalar","str"]]},{"version":1,"shape":{"tuple":"str"},"outline":["array","tuple",["scalar","str"]]}]}');
INSERT INTO statesman_cells VALUES (0, NULL, 'effect	depot	parcel	ecda1abe0852c2b19180ee6c0059b08c32b6d0000000001012d17d5a64a', '{"id":"ecda1abe0852c2b19180ee6c0059b08c32b6d0000000001012d17d5a64a","kind":"effect","path":"parcel","partition":"","name":"Ship","result":{"id":"ecda1abe0852c2b19180ee6c0059b08c32b6d0000000001012d17d5a64a","kind":"message","path":"parcel","partition":"","name":"Note","body":{"text":"Ship tea"}}}');
INSERT INTO statesman_cells VALUES (0, 1612396800000000, 'outcome	53969864322271', '[42367553158449, 65, 1577836820000000, 44954271073456, 64, 0, 0]');
INSERT INTO statesman_cells VALUES (0, 1612396800000000, 'outcome	6841460417201', '[4593072821930, 65, 1577836820000000, 44954271073456, 64, 0, 0]');
INSERT INTO statesman_cells VALUES (0, 1612397400000000, 'session	44954271073456', '65');
INSERT INTO statesman_cells VALUES (0, 1612397400000000, 'session	6841460417201', '66');
INSERT INTO statesman_cells VALUES (0, NULL, 'epoch	depot	token', '[65,["\u00008:a2740ef28bfdcbefe2389bfd","\u00008:066f8ea11d3a31777499ca62","\u00008:8aea5cd674dc038a6d89e943","\u00008:60873eedee0adae9f22a5786","\u00008:6d3fe48fb1c12f33f78600a2","\u00008:0b2be5fde65d76bfbf4bbc1b","\u00008:179af701ddc1ab1bda1b38aa","\u00008:4153215d966f30499be93430","\u00008:6b8c5230af033dcb13365c5f","\u00008:780e3e34bf3325aed45f18c9","\u00008:dcfa3577a50afad1ac57fd8c","\u00008:2e350cfe3174c7fccbdb9b95","\u00008:314fa9304e7382f0c5d83bcb","\u00008:fc9acbae65a73e205cde8187","\u00008:1243a175b1ce3b3d18fd38a2","\u00008:cafb9e0541752c61382d7573","\u00008:2a84146da81ab14cc13e19ff","\u00008:79cb474f087a41483de3ee0c","\u00008:148bef07486832d36b4e30ac","\u00008:0f7ad7543f0e282adc51c047","\u00008:7cbc3bac45d943fc9b9abc24","\u00008:42952e5f62052c97b720e527","\u00008:108eaadc3414817ea947ad1c","\u00008:7ca6455589968ada9684ad5d","\u00008:1895241fbe1b05187e79e748","\u00008:5a6000480d1cfd7c3b8ac419","\u00008:49082561ec7afc21a6851936","\u00008:7a1ebc4a545b423f5431c0e4","\u00008:2553b67f530f6f880a1d06ef","\u00008:14f715f91539d18d656e2e13","\u00008:96ba0b1b490057b881fc5dcb","\u00008:cabdb3f4ed2e13bc5496da47","\u00008:fcf7ab95ff0c251e768c6022","\u00008:de181ef8734f1f62e25c7dd5","\u00008:bb3f40ce11c56537c92a6b50","\u00008:e5fa50bb124779df40c279f5","\u00008:75b696015cd8608d94dc3027","\u00008:0596d12a3e2f591db0f33581","\u00008:40ff2fdc61717d7bd7a9ccba","\u00008:d22a8bd171c4d876087f2afe","\u00008:c77355bba593dbec0d205c8c","\u00008:7b8c8ac2b09c74088dde4eff","\u00008:cc9638852d44ddfdc1d2879f","\u00008:0419b17e295d12576b6d8a82","\u00008:aaaf2f7467469fb16c2d3839","\u00008:8e942ec7e53a578256c03fb0","\u00008:f9aa4c1934d516aa5b274a78","\u00008:20c55dbdfa04b07d00d24b9a","\u00008:bc4c67a57890afde7017d761","\u00008:3ed1e6901666201d4e7dda4d","\u00008:6cea5a9f7857eaf3a9504662","\u00008:0ca821d3b97218e348158212","\u00008:daacedcbb4994e2373fa444d","\u00008:e2b6e41778a386bf2990808c","\u00008:c7c00e88458113cf40467a71","\u00007:eaea579b582ffc68827862c7","\u00007:87bf549138de878f1508bfd5","\u00007:321ddc540f509d267ccb8b90","\u00007:0d69b2b09dfa7010f67bd9fc","\u00007:0c65406ca3fcda71e95121ae","\u00007:062209d059bc7b1a88a00caf","\u00007:cb7d18c4e5b6f03e0b9c0852","\u00007:61ac640d455790af34f39a76","\u00007:826a8904d45e549b1cbf4b4a"],1]');
INSERT INTO statesman_cells VALUES (0, 1578441610000000, 'overflow	depot	token	0000000000000000', '[1,"\u00007:0cc8288b5d2b5440340c4b65"]');
INSERT INTO statesman_cells VALUES (0, NULL, 'sweep	depot	login	counts	50,,,', '35');
INSERT INTO statesman_cells VALUES (0, NULL, 'removed', '63');
INSERT INTO statesman_cells VALUES (0, NULL, 'pruned	depot	member', '56');
INSERT INTO statesman_cells VALUES (0, NULL, 'floor	depot	member', '[4,56,56,1577836810000000]');
INSERT INTO statesman_cells VALUES (0, 17345836810000000, 'copy	52f955400067ddac97a7676e	0000000000000001', '7');
INSERT INTO statesman_cells VALUES (0, NULL, 'pruned	depot	stock', '40');
INSERT INTO statesman_cells VALUES (0, 17345837100000000, 'receipt	3603c1f8b4707351cbb10252	c76b8e903e7158b3457e794b', '["818cd87e4ce05c7803938d96",[["depot","stock","delayed"],0,4,0,0,0,null,1,null,null,0,null,null,0,0,0,0,null,null],null,0,false,null]');
INSERT INTO statesman_cells VALUES (0, NULL, 'sweep	depot	stock	floor	2,,1,', '69');
INSERT INTO statesman_cells VALUES (0, NULL, 'delayed	depot	0059b09aa6f8700000000010729d811d9f13603c1f8b4707351cbb10252', '{"id":"3603c1f8b4707351cbb102520059b09aa6f8700000000010729d811d9f1","kind":"message","path":"stock","partition":"delayed","name":"Add","body":{"amount":1}}');
INSERT INTO statesman_cells VALUES (0, NULL, 'sweep	depot	device	counts	50,,,', '70');
INSERT INTO statesman_cells VALUES (0, NULL, 'sweep	depot	inbox	counts	50,,,', '70');
INSERT INTO statesman_cells VALUES (0, NULL, 'sweep	depot	label	counts	50,,,', '70');
INSERT INTO statesman_cells VALUES (0, NULL, 'sweep	depot	member	counts	50,,,', '70');
INSERT INTO statesman_cells VALUES (0, NULL, 'sweep	depot	order	counts	50,,,', '70');
INSERT INTO statesman_cells VALUES (0, 1612396800000000, 'outcome	44954271073456', '[16917521202506, 64, 1577836810000000, 53711887028228, 63, 0, 0]');
INSERT INTO statesman_cells VALUES (0, 1612396820000000, 'session	53711887028228', '64');
INSERT INTO statesman_cells VALUES (0, NULL, 'skew', '[[1577836820000000,1577837400000000]]');
INSERT INTO statesman_cells VALUES (0, NULL, 'gone	depot	login	0000000000000044', '[1577837000000000,65,[["again",4],["expired",2]]]');
INSERT INTO statesman_cells VALUES (0, NULL, 'expiry	depot	login', '65');
INSERT INTO statesman_cells VALUES (1, NULL, 'manifest	shop', '{"fingerprint":"e4245d1e23abfbb90bc1d502a523758795cae67d4765a7cf4e36c6575897b5e0","root":"shop","states":[{"codec":false,"commands":["Deposit"],"freshness":{"fresh_for":null,"keep_last_known_for":null,"stale_while_revalidate":0.0},"initial":true,"loader":false,"migrations":[],"partitioned":true,"path":"bank/account","refresh":{"across_processes":false,"backoff":1.0,"every":null,"max_backoff":30.0,"max_concurrent":null,"on_first_read":true,"on_signals":[],"timeout":30.0,"warm":[],"when_stale":true},"retention":{"payload_bytes":null,"positions":null,"revert_only":false,"revisions":null,"seconds":null},"sensitive":false,"shape":"int","skip_unchanged":false,"timer":false,"version":1}]}');
INSERT INTO statesman_cells VALUES (1, NULL, 'declared	shop	bank/account', '{"since":0,"declarations":[{"version":1,"shape":"int","outline":["scalar","int"]}]}');
INSERT INTO statesman_cells VALUES (1, NULL, 'retention', '{"revisions":50,"seconds":null,"positions":null,"payload_bytes":null,"revert_only":false}');
INSERT INTO statesman_cells VALUES (1, 1612396800000000, 'outcome	66693034634732', '[1340816938606, 0, 0, 0, 0, 1, 23163550095146]');
INSERT INTO statesman_cells VALUES (0, NULL, 'awaited	depot	3603c1f8b4707351cbb102520059b09aa6f8700000000010729d811d9f1', '0');
INSERT INTO statesman_cells VALUES (0, NULL, 'sweep	depot	ratio	counts	50,,,', '70');
INSERT INTO statesman_cells VALUES (0, NULL, 'sweep	depot	reminders	counts	50,,,', '70');
INSERT INTO statesman_cells VALUES (0, NULL, 'sweep	depot	specimen	counts	50,,,', '70');
INSERT INTO statesman_cells VALUES (0, NULL, 'sweep	depot	stock	counts	2,,1,', '70');
INSERT INTO statesman_cells VALUES (0, NULL, 'sweep	depot	token	counts	1,,,', '70');
INSERT INTO statesman_cells VALUES (0, 1577837105000000, 'lease	consumer	shop	outbox', '"ab6bac2b888f24ace6399682 1"');
INSERT INTO statesman_cells VALUES (0, NULL, 'consumer	shop	outbox', '{"positions":{"bank/account":4},"paths":["bank/account"],"origin":0,"failure":{"error":"ConnectionError: the cursor stays before this change","since":1577837100000000,"path":"bank/account","position":5}}');
INSERT INTO statesman_cells VALUES (0, NULL, 'effect	depot	order	4ef27a90d060a817373804bf0059b08d3dbe300000000010729d811d9ef', '{"id":"4ef27a90d060a817373804bf0059b08d3dbe300000000010729d811d9ef","kind":"effect","path":"order","partition":"failing","name":"Ship","body":{"item":"tea"},"attempts":1,"error":"{\"type\":\"ConnectionError\",\"message\":\"no route\"}","since":1577837100000000,"retry_at":1577837100847059}');
INSERT INTO statesman_cells VALUES (0, NULL, 'stuck	depot	4ef27a90d060a817373804bf0059b08d3dbe300000000010729d811d9ef', '{"id":"4ef27a90d060a817373804bf0059b08d3dbe300000000010729d811d9ef","kind":"effect","path":"order","partition":"failing","name":"Ship","body":null,"attempts":1,"error":"{\"type\":\"ConnectionError\",\"message\":\"no route\"}","since":1577837100000000,"retry_at":1577837100847059}');
INSERT INTO statesman_cells VALUES (0, 1612396800000000, 'outcome	69420684275281', '[4503340608169]');
INSERT INTO statesman_cells VALUES (0, NULL, 'gone	depot	login	0000000000000046', '[1577837100000000,69,[["skewed",2]]]');
INSERT INTO statesman_cells VALUES (0, NULL, 'expiry	depot	login	ahead', '69');
INSERT INTO statesman_cells VALUES (0, NULL, 'sweep	shop	bank/account	counts	50,,,', '66');
INSERT INTO statesman_cells VALUES (0, NULL, 'stuck	depot	5646ccfc6ff28c8ba68170de0059b08d3dbe300000000000729d811d9ee', '{"id":"5646ccfc6ff28c8ba68170de0059b08d3dbe300000000000729d811d9ee","kind":"message","path":"stock","partition":"jam","name":"Add","body":{"amount":-1},"attempts":1,"error":"{\"type\":\"ValueError\",\"message\":\"out of stock\"}","since":1577837100000000,"parked":true}');
INSERT INTO statesman_format VALUES (1, 2);
INSERT INTO statesman_heads VALUES (1, 0, 1, NULL, 'shop', 'price', '');
INSERT INTO statesman_heads VALUES (1025, 0, 1, NULL, 'shop', 'limit', 'a');
INSERT INTO statesman_heads VALUES (1026, 0, 3, NULL, 'shop', 'bank/account', 'first');
INSERT INTO statesman_heads VALUES (1029, 0, 1, NULL, 'shop', 'bank/account', 'second');
INSERT INTO statesman_heads VALUES (1030, 0, 2, NULL, 'shop', 'bank/account', 'gone');
INSERT INTO statesman_heads VALUES (1032, 0, 2, NULL, 'shop', 'bank/account', 'naïve	/''%');
INSERT INTO statesman_heads VALUES (1034, 0, 3, NULL, 'shop', 'limit', 'b');
INSERT INTO statesman_heads VALUES (1036, 0, 2, NULL, 'shop', 'limit', 'c');
INSERT INTO statesman_heads VALUES (1039, 0, 1, NULL, 'shop', 'rate', 'stale');
INSERT INTO statesman_heads VALUES (1040, 0, 1, NULL, 'shop', 'rate', 'lasting');
INSERT INTO statesman_heads VALUES (1042, 0, 2, NULL, 'shop', 'rate', 'failed');
INSERT INTO statesman_heads VALUES (1041, 0, 2, NULL, 'shop', 'rate', 'void');
INSERT INTO statesman_heads VALUES (1046, 0, 1, 1577840400000000, 'shop', 'alarm', 'overdue');
INSERT INTO statesman_heads VALUES (1045, 0, 2, NULL, 'shop', 'alarm', 'fired');
INSERT INTO statesman_heads VALUES (1048, 0, 1, 17345836800000000, 'shop', 'alarm', 'later');
INSERT INTO statesman_heads VALUES (1049, 0, 1, NULL, 'shop', 'profile', '');
INSERT INTO statesman_heads VALUES (1050, 0, 2, NULL, 'shop', 'secret', '');
INSERT INTO statesman_heads VALUES (1052, 0, 4, NULL, 'shop', 'recent', '');
INSERT INTO statesman_heads VALUES (2049, 0, 1, NULL, 'depot', 'device', 'old');
INSERT INTO statesman_heads VALUES (2050, 0, 1, NULL, 'depot', 'reminders', 'unlisted');
INSERT INTO statesman_heads VALUES (2051, 0, 2, NULL, 'depot', 'label', '');
INSERT INTO statesman_heads VALUES (3074, 0, 1, NULL, 'depot', 'specimen', 'one');
INSERT INTO statesman_heads VALUES (3075, 0, 1, NULL, 'depot', 'ratio', '');
INSERT INTO statesman_heads VALUES (3076, 0, 3, NULL, 'depot', 'stock', 'tea');
INSERT INTO statesman_heads VALUES (3079, 0, 2, NULL, 'depot', 'token', 'ada');
INSERT INTO statesman_heads VALUES (3081, 0, 2, NULL, 'depot', 'device', 'fired');
INSERT INTO statesman_heads VALUES (3083, 0, 1, NULL, 'depot', 'device', 'overdue');
INSERT INTO statesman_heads VALUES (3084, 0, 2, NULL, 'depot', 'device', 'later');
INSERT INTO statesman_heads VALUES (3086, 0, 3, NULL, 'depot', 'reminders', 'equal');
INSERT INTO statesman_heads VALUES (3092, 0, 1, NULL, 'depot', 'member', 'kept');
INSERT INTO statesman_heads VALUES (3094, 0, 2, NULL, 'depot', 'login', 'deleted');
INSERT INTO statesman_heads VALUES (3100, 0, 5, NULL, 'depot', 'member', 'nobody');
INSERT INTO statesman_heads VALUES (4097, 0, 1, NULL, 'depot', 'parcel', '');
INSERT INTO statesman_heads VALUES (5121, 0, 5, NULL, 'depot', 'member', 'ahead');
INSERT INTO statesman_heads VALUES (3095, 0, 4, NULL, 'depot', 'login', 'again');
INSERT INTO statesman_heads VALUES (3096, 0, 2, NULL, 'depot', 'login', 'expired');
INSERT INTO statesman_heads VALUES (7169, 1, 1, NULL, 'shop', 'bank/account', 'first');
INSERT INTO statesman_heads VALUES (6147, 0, 2, NULL, 'depot', 'login', 'skewed');
INSERT INTO statesman_heads VALUES (6149, 0, 1, NULL, 'depot', 'login', 'unswept');
INSERT INTO statesman_heads VALUES (6150, 0, 1, NULL, 'depot', 'order', 'failing');
INSERT INTO statesman_heads VALUES (6151, 0, 1, NULL, 'depot', 'order', 'parked');
INSERT INTO statesman_heads VALUES (6152, 0, 1, NULL, 'depot', 'order', 'running');
INSERT INTO statesman_namespaces VALUES (1, 'claimed', 1, 1577837000000000, 66693034634732, 0, 1, 23163550095146);
INSERT INTO statesman_namespaces VALUES (0, 'default', 74, 1577837400000000, 69420684275281, 70, 0, 0);
INSERT INTO statesman_records VALUES (1, 1, 1, 0, 1577836800000000, 0, 1, 1, 0, 0, 34387804601030, NULL, NULL, NULL, NULL, '3', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (2, 1025, 1, 0, 1577836801000000, 0, 4, 1, 0, 0, 19922392499942, NULL, NULL, NULL, NULL, 'null', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (3, 1026, 1, 0, 1577836801000000, 0, 2, 1, 0, 0, 19922392499943, NULL, NULL, NULL, '{"by":"teller"}', '10', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (4, 1026, 2, 1, 1577836801000000, 2, 2, 1, 0, 0, 19922392499944, NULL, NULL, NULL, NULL, '15', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (5, 1026, 3, 1, 1577836801000000, 4, 2, 1, 0, 1, 19922392499945, NULL, NULL, NULL, NULL, '11', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (6, 1029, 1, 1, 1577836801000000, 0, 1, 1, 0, 0, 19922392499945, NULL, NULL, NULL, NULL, '4', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (7, 1030, 1, 7, 1577836801000000, 0, 0, 1, 0, 0, 19922392499946, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL);
INSERT INTO statesman_records VALUES (8, 1030, 2, 7, 1577836801000000, 2, 0, 1, 0, 0, 19922392499948, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL);
INSERT INTO statesman_records VALUES (9, 1032, 1, 0, 1577836801000000, 0, 1, 1, 0, 0, 19922392499949, NULL, NULL, NULL, NULL, '1', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (10, 1032, 2, 4, 1577836801000000, 1, 0, 1, 0, 0, 19922392499950, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL);
INSERT INTO statesman_records VALUES (11, 1034, 1, 0, 1577836801000000, 0, 1, 1, 0, 0, 19922392499951, NULL, NULL, NULL, NULL, '1', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (12, 1034, 2, 0, 1577836801000000, 1, 1, 1, 0, 0, 19922392499952, NULL, NULL, NULL, NULL, '2', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (13, 1036, 1, 0, 1577836801000000, 0, 1, 1, 0, 0, 19922392499953, NULL, NULL, NULL, NULL, '3', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (14, 1034, 3, 6, 1577836801000000, 2, 1, 1, 0, 1, 19922392499954, NULL, NULL, NULL, NULL, '1', 0, NULL, 1577836801000000);
INSERT INTO statesman_records VALUES (15, 1036, 2, 6, 1577836801000000, 1, 0, 1, 0, 0, 19922392499954, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL);
INSERT INTO statesman_records VALUES (16, 1039, 1, 2, 1577836801000000, 0, 3, 1, 0, 0, 19922392499955, 1577836861000000, NULL, NULL, NULL, '1.5', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (17, 1040, 1, 2, 1577836801000000, 0, 3, 1, 2, 0, 19922392499956, 17345836801000000, NULL, NULL, NULL, '2.5', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (18, 1041, 1, 2, 1577836801000000, 0, 3, 1, 0, 0, 19922392499957, 1577836861000000, NULL, NULL, NULL, '3.5', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (19, 1042, 1, 2, 1577836801000000, 0, 3, 1, 0, 0, 19922392499958, 1577836861000000, NULL, NULL, NULL, '4.5', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (20, 1042, 2, 5, 1577836801000000, 3, 3, 1, 256, 0, 19922392499959, 1577836861000000, NULL, '{"type":"LookupError","message":"no quote"}', NULL, '4.5', 0, NULL, 1577836801000000);
INSERT INTO statesman_records VALUES (21, 1041, 2, 3, 1577836801000000, 3, 3, 1, 257, 0, 19922392499960, 1577836801000000, NULL, NULL, NULL, '3.5', 0, NULL, 1577836801000000);
INSERT INTO statesman_records VALUES (22, 1045, 1, 0, 1577836801000000, 0, 45, 1, 0, 0, 19922392499961, NULL, 1577836800000000, NULL, NULL, '{"due":"2020-01-01T00:00:00+00:00","rings":0}', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (23, 1046, 1, 0, 1577836801000000, 0, 45, 1, 0, 0, 19922392499962, NULL, 1577840400000000, NULL, NULL, '{"due":"2020-01-01T01:00:00+00:00","rings":0}', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (24, 1045, 2, 1, 1577836801000000, 45, 45, 1, 4, 0, 19922392499962, NULL, 1577836800000000, NULL, NULL, '{"due":"2020-01-01T00:00:00+00:00","rings":1}', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (25, 1048, 1, 0, 1577836801000000, 0, 45, 1, 0, 0, 19922392499963, NULL, 17345836800000000, NULL, NULL, '{"due":"2519-09-02T00:00:00+00:00","rings":0}', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (26, 1049, 1, 0, 1577836801000000, 0, 272, 1, 0, 0, 19922392499964, NULL, NULL, NULL, NULL, '{"name":"Zoë ''Z'' \u0000\n☃","tier":"gold","payment":{"$type":"Invoice","days":30},"credit":"10.50","id":"00000000-0000-0000-0000-000000000007","born":"1990-02-03","seen":"2020-01-01T00:00:00+00:00","photo":"AP8=","tags":["a","b"],"scores":{"1":[0.1,1e300]},"note":null}', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (28, 1050, 2, 0, 1577836801000000, 5, 5, 1, 0, 0, 19922392499968, NULL, NULL, NULL, NULL, '"new"', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (31, 1052, 3, 0, 1577836801000000, 2, 1, 1, 0, 0, 19922392499971, NULL, NULL, NULL, NULL, '3', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (32, 1052, 4, 0, 1577836801000000, 3, 1, 1, 0, 0, 19922392499972, NULL, NULL, NULL, NULL, '4', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (33, 2049, 1, 0, 1577836810000000, 0, 85, 1, 0, 0, 11755735689178, NULL, NULL, NULL, NULL, '{"site":"rome","battery":50,"tags":[],"offline_at":null,"report_at":null,"events":[]}', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (34, 2050, 1, 0, 1577836810000000, 0, 57, 1, 0, 0, 11755735689179, NULL, NULL, NULL, NULL, '["2020-01-01T01:00:00+00:00","2519-09-02T00:00:00+00:00"]', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (35, 2051, 1, 0, 1577836810000000, 0, 18, 1, 0, 0, 11755735689180, NULL, NULL, NULL, NULL, '{"text":"fragile"}', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (36, 2051, 2, 0, 1577836810000000, 18, 33, 1, 0, 0, 22332278110153, NULL, NULL, NULL, NULL, '{"text":"fragile","colour":"red"}', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (37, 3074, 1, 0, 1577836810000000, 0, 647, 1, 0, 0, 22332278110154, NULL, NULL, NULL, NULL, '{"nothing":null,"empty":[],"flag":true,"number":"-10.5","text":"Zoë! ~xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx","path":"/a/b","zone":"Europe/Oslo","day":"1990-02-03","naive":"1960-01-01T00:00:00","aware":"2020-06-01T00:00:00+02:00[Europe/Oslo]","clock":"12:30:00","utc_clock":"12:30:00+00:00","duration":"-PT90S","id":"00000000-0000-0000-0000-000000000007","data":"AP8=","address":"192.0.2.1","interface":"192.0.2.1/24","network":"2001:db8::/32"}', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (38, 3075, 1, 0, 1577836810000000, 0, 8, 2, 0, 0, 22332278110155, NULL, NULL, NULL, '{"by":"clerk"}', '"(1+2j)"', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (41, 3076, 3, 1, 1577836810000000, 2, 2, 1, 0, 0, 22332278110158, NULL, NULL, NULL, NULL, '10', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (43, 3079, 2, 1, 1577836810000000, 15, 15, 1, 256, 0, 22332278110162, NULL, NULL, NULL, NULL, '{"owner":"ada"}', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (44, 3081, 1, 0, 1577836810000000, 0, 137, 1, 0, 0, 22332278110163, NULL, NULL, NULL, NULL, '{"site":"oslo","battery":80,"tags":["beta"],"offline_at":"2020-01-01T00:00:00+00:00","report_at":"2020-01-01T01:00:00+00:00","events":[]}', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (45, 3081, 2, 1, 1577836810000000, 137, 146, 1, 0, 0, 22332278110167, NULL, NULL, NULL, NULL, '{"site":"oslo","battery":80,"tags":["beta"],"offline_at":"2020-01-01T00:00:00+00:00","report_at":"2020-01-01T01:00:00+00:00","events":["offline"]}', 0, '{"offline":[1577836800000000,true]}', NULL);
INSERT INTO statesman_records VALUES (46, 3083, 1, 0, 1577836810000000, 0, 131, 1, 0, 0, 22332278110174, NULL, NULL, NULL, NULL, '{"site":"oslo","battery":15,"tags":[],"offline_at":"2020-01-01T01:00:00+00:00","report_at":"2020-01-01T00:59:59+00:00","events":[]}', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (47, 3084, 1, 0, 1577836810000000, 0, 120, 1, 0, 0, 22332278110179, NULL, NULL, NULL, NULL, '{"site":"oslo","battery":5,"tags":["beta","roof"],"offline_at":"2519-09-02T00:00:00+00:00","report_at":null,"events":[]}', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (48, 3084, 2, 3, 1577836810000000, 120, 120, 1, 257, 0, 22332278110185, 1577836810000000, NULL, NULL, NULL, '{"site":"oslo","battery":5,"tags":["beta","roof"],"offline_at":"2519-09-02T00:00:00+00:00","report_at":null,"events":[]}', 0, NULL, 1577836810000000);
INSERT INTO statesman_records VALUES (49, 3086, 1, 0, 1577836810000000, 0, 57, 1, 0, 0, 22332278110186, NULL, 1577836800000000, NULL, NULL, '["2020-01-01T00:00:00+00:00","2020-01-01T00:00:00+00:00"]', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (50, 3086, 2, 1, 1577836810000000, 57, 29, 1, 8, 0, 22332278110188, NULL, 1577836800000000, NULL, NULL, '["2020-01-01T00:00:00+00:00"]', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (51, 3086, 3, 1, 1577836810000000, 86, 2, 1, 16, 0, 22332278110190, NULL, NULL, NULL, NULL, '[]', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (55, 3092, 1, 0, 1577836810000000, 0, 6, 1, 0, 0, 22332278110196, NULL, NULL, NULL, NULL, '"kept"', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (59, 3096, 1, 0, 1577836810000000, 0, 9, 1, 0, 0, 22332278110201, NULL, NULL, NULL, NULL, '"expired"', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (57, 3094, 1, 7, 1577836810000000, 0, 0, 1, 0, 0, 22332278110199, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL);
INSERT INTO statesman_records VALUES (60, 3094, 2, 8, 1577836810000000, 9, 0, 1, 0, 0, 22332278110203, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL);
INSERT INTO statesman_records VALUES (58, 3095, 1, 7, 1577836810000000, 0, 0, 1, 0, 0, 22332278110200, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL);
INSERT INTO statesman_records VALUES (61, 3095, 2, 8, 1577836810000000, 7, 0, 1, 0, 0, 22332278110205, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL);
INSERT INTO statesman_records VALUES (62, 3095, 3, 0, 1577836810000000, 7, 6, 1, 32, 0, 22332278110206, NULL, NULL, NULL, NULL, '"back"', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (64, 3100, 5, 3, 1577836810000000, 0, 0, 1, 353, 0, 22332278110276, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL);
INSERT INTO statesman_records VALUES (65, 4097, 1, 1, 1577836820000000, 0, 10, 2, 0, 0, 16917521202506, NULL, NULL, NULL, NULL, '["packed"]', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (66, 5121, 5, 0, 1577837400000000, 0, 7, 1, 32, 0, 4593072821930, NULL, NULL, NULL, NULL, '"ahead"', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (67, 3095, 4, 8, 1577837400000000, 13, 0, 1, 64, 0, 4503340608134, NULL, NULL, NULL, NULL, NULL, 400000000, NULL, NULL);
INSERT INTO statesman_records VALUES (68, 3096, 2, 8, 1577837400000000, 9, 0, 1, 64, 0, 4503340608134, NULL, NULL, NULL, NULL, NULL, 400000000, NULL, NULL);
INSERT INTO statesman_records VALUES (17592186044417, 7169, 1, 0, 1577837000000000, 0, 4, 1, 0, 0, 1340816938606, NULL, NULL, NULL, NULL, '1000', 0, NULL, NULL);
INSERT INTO statesman_records VALUES (69, 6147, 1, 0, 1577837400000000, 0, 8, 1, 0, 0, 4503340608143, NULL, NULL, NULL, NULL, '"skewed"', 400000000, NULL, NULL);
INSERT INTO statesman_records VALUES (70, 6147, 2, 8, 1577837400000000, 8, 0, 1, 64, 0, 4503340608144, NULL, NULL, NULL, NULL, NULL, 300000000, NULL, NULL);
INSERT INTO statesman_records VALUES (71, 6149, 1, 0, 1577837400000000, 0, 9, 1, 0, 0, 4503340608153, NULL, NULL, NULL, NULL, '"unswept"', 300000000, NULL, NULL);
INSERT INTO statesman_records VALUES (72, 6150, 1, 1, 1577837400000000, 0, 10, 1, 0, 0, 4503340608159, NULL, NULL, NULL, NULL, '["placed"]', 300000000, NULL, NULL);
INSERT INTO statesman_records VALUES (73, 6151, 1, 1, 1577837400000000, 0, 10, 1, 0, 0, 4503340608160, NULL, NULL, NULL, NULL, '["placed"]', 300000000, NULL, NULL);
INSERT INTO statesman_records VALUES (74, 6152, 1, 1, 1577837400000000, 0, 10, 1, 0, 0, 4503340608167, NULL, NULL, NULL, NULL, '["placed"]', 300000000, NULL, NULL);
SELECT pg_catalog.setval('statesman_heads_id_seq', 8192, true);
ALTER TABLE ONLY statesman_cells
    ADD CONSTRAINT statesman_cells_key PRIMARY KEY (namespace, key);
ALTER TABLE ONLY statesman_format
    ADD CONSTRAINT statesman_format_pkey PRIMARY KEY (id);
ALTER TABLE ONLY statesman_heads
    ADD CONSTRAINT statesman_heads_key UNIQUE (namespace, root, path, partition);
ALTER TABLE ONLY statesman_heads
    ADD CONSTRAINT statesman_heads_pkey PRIMARY KEY (id);
ALTER TABLE ONLY statesman_namespaces
    ADD CONSTRAINT statesman_namespaces_key UNIQUE (name);
ALTER TABLE ONLY statesman_namespaces
    ADD CONSTRAINT statesman_namespaces_pkey PRIMARY KEY (id);
ALTER TABLE ONLY statesman_records
    ADD CONSTRAINT statesman_records_key UNIQUE (head, revision);
ALTER TABLE ONLY statesman_records
    ADD CONSTRAINT statesman_records_pkey PRIMARY KEY (id);
CREATE INDEX statesman_cells_expires ON statesman_cells USING btree (namespace, expires) WHERE (expires IS NOT NULL);
CREATE INDEX statesman_heads_due ON statesman_heads USING btree (namespace, root, path, due, partition) WHERE (due IS NOT NULL);
