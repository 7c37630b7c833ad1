PRAGMA journal_mode = WAL;
BEGIN TRANSACTION;
CREATE TABLE "statesman_cells" (
   "id" INTEGER PRIMARY KEY,
   "namespace" INTEGER NOT NULL,
   "key" TEXT NOT NULL,
   "expires" INTEGER,
   "value" TEXT
);
INSERT INTO "statesman_cells" VALUES(1,0,'manifest	shop',NULL,'{"fingerprint":"25907d0521c875f5ec466f371a64db1513ff259704c69425146c8bceb0bde844","root":"shop","states":[{"codec":false,"commands":[],"freshness":{"fresh_for":null,"keep_last_known_for":null,"stale_while_revalidate":0.0},"initial":false,"loader":false,"migrations":[],"partitioned":true,"path":"alarm","refresh":{"across_processes":false,"backoff":1.0,"every":null,"max_backoff":30.0,"max_concurrent":null,"on_first_read":true,"on_signals":[],"timeout":30.0,"warm":[],"when_stale":true},"retention":{"payload_bytes":null,"positions":null,"revert_only":false,"revisions":null,"seconds":null},"sensitive":false,"shape":{"class":"Alarm","fields":{"due":{"default":false,"type":"datetime"},"rings":{"default":true,"type":"int"}}},"skip_unchanged":false,"timer":true,"version":1},{"codec":false,"commands":["Deposit"],"freshness":{"fresh_for":null,"keep_last_known_for":null,"stale_while_revalidate":0.0},"initial":true,"loader":false,"migrations":[],"partitioned":true,"path":"bank/account","refresh":{"across_processes":false,"backoff":1.0,"every":null,"max_backoff":30.0,"max_concurrent":null,"on_first_read":true,"on_signals":[],"timeout":30.0,"warm":[],"when_stale":true},"retention":{"payload_bytes":null,"positions":null,"revert_only":false,"revisions":null,"seconds":null},"sensitive":false,"shape":"int","skip_unchanged":false,"timer":false,"version":1},{"codec":false,"commands":[],"freshness":{"fresh_for":null,"keep_last_known_for":null,"stale_while_revalidate":0.0},"initial":false,"loader":false,"migrations":[],"partitioned":true,"path":"limit","refresh":{"across_processes":false,"backoff":1.0,"every":null,"max_backoff":30.0,"max_concurrent":null,"on_first_read":true,"on_signals":[],"timeout":30.0,"warm":[],"when_stale":true},"retention":{"payload_bytes":null,"positions":null,"revert_only":false,"revisions":null,"seconds":null},"sensitive":false,"shape":{"union":["None","int"]},"skip_unchanged":false,"timer":false,"version":1},{"codec":false,"commands":[],"freshness":{"fresh_for":null,"keep_last_known_for":null,"stale_while_revalidate":0.0},"initial":false,"loader":false,"migrations":[1],"partitioned":false,"path":"price","refresh":{"across_processes":false,"backoff":1.0,"every":null,"max_backoff":30.0,"max_concurrent":null,"on_first_read":true,"on_signals":[],"timeout":30.0,"warm":[],"when_stale":true},"retention":{"payload_bytes":null,"positions":null,"revert_only":false,"revisions":null,"seconds":null},"sensitive":false,"shape":"int","skip_unchanged":false,"timer":false,"version":2},{"codec":false,"commands":[],"freshness":{"fresh_for":null,"keep_last_known_for":null,"stale_while_revalidate":0.0},"initial":false,"loader":false,"migrations":[],"partitioned":false,"path":"profile","refresh":{"across_processes":false,"backoff":1.0,"every":null,"max_backoff":30.0,"max_concurrent":null,"on_first_read":true,"on_signals":[],"timeout":30.0,"warm":[],"when_stale":true},"retention":{"payload_bytes":null,"positions":null,"revert_only":false,"revisions":null,"seconds":null},"sensitive":false,"shape":{"class":"Profile","fields":{"born":{"default":false,"type":"date"},"credit":{"default":false,"type":"Decimal"},"id":{"default":false,"type":"UUID"},"name":{"default":false,"type":"str"},"note":{"default":true,"type":{"union":["None","str"]}},"payment":{"default":false,"type":{"union":[{"class":"Card","fields":{"digits":{"default":false,"type":"str"}}},{"class":"Invoice","fields":{"days":{"default":false,"type":"int"}}}]}},"photo":{"default":false,"type":"bytes"},"scores":{"default":false,"type":{"dict":["int",{"list":"float"}]}},"seen":{"default":false,"type":"datetime"},"tags":{"default":false,"type":{"frozenset":"str"}},"tier":{"default":false,"type":{"enum":"Tier","members":{"GOLD":"gold"}}}}},"skip_unchanged":false,"timer":false,"version":1},{"codec":false,"commands":[],"freshness":{"fresh_for":60.0,"keep_last_known_for":null,"stale_while_revalidate":0.0},"initial":false,"loader":true,"migrations":[],"partitioned":true,"path":"rate","refresh":{"across_processes":false,"backoff":1.0,"every":null,"max_backoff":30.0,"max_concurrent":null,"on_first_read":true,"on_signals":[],"timeout":30.0,"warm":[],"when_stale":true},"retention":{"payload_bytes":null,"positions":null,"revert_only":false,"revisions":null,"seconds":null},"sensitive":false,"shape":"float","skip_unchanged":false,"timer":false,"version":1},{"codec":false,"commands":[],"freshness":{"fresh_for":null,"keep_last_known_for":null,"stale_while_revalidate":0.0},"initial":false,"loader":false,"migrations":[],"partitioned":false,"path":"recent","refresh":{"across_processes":false,"backoff":1.0,"every":null,"max_backoff":30.0,"max_concurrent":null,"on_first_read":true,"on_signals":[],"timeout":30.0,"warm":[],"when_stale":true},"retention":{"payload_bytes":null,"positions":null,"revert_only":false,"revisions":2,"seconds":15768000000.0},"sensitive":false,"shape":"int","skip_unchanged":false,"timer":false,"version":1},{"codec":false,"commands":[],"freshness":{"fresh_for":null,"keep_last_known_for":null,"stale_while_revalidate":0.0},"initial":false,"loader":false,"migrations":[],"partitioned":false,"path":"secret","refresh":{"across_processes":false,"backoff":1.0,"every":null,"max_backoff":30.0,"max_concurrent":null,"on_first_read":true,"on_signals":[],"timeout":30.0,"warm":[],"when_stale":true},"retention":{"payload_bytes":null,"positions":null,"revert_only":false,"revisions":null,"seconds":null},"sensitive":true,"shape":"str","skip_unchanged":false,"timer":false,"version":1}]}');
INSERT INTO "statesman_cells" VALUES(2,0,'retention',NULL,'{"revisions":50,"seconds":null,"positions":null,"payload_bytes":null,"revert_only":false}');
INSERT INTO "statesman_cells" VALUES(3,0,'sensitive	shop	secret',NULL,'true');
INSERT INTO "statesman_cells" VALUES(4,1,'manifest	shop',NULL,'{"fingerprint":"e4245d1e23abfbb90bc1d502a523758795cae67d4765a7cf4e36c6575897b5e0","root":"shop","states":[{"codec":false,"commands":["Deposit"],"freshness":{"fresh_for":null,"keep_last_known_for":null,"stale_while_revalidate":0.0},"initial":true,"loader":false,"migrations":[],"partitioned":true,"path":"bank/account","refresh":{"across_processes":false,"backoff":1.0,"every":null,"max_backoff":30.0,"max_concurrent":null,"on_first_read":true,"on_signals":[],"timeout":30.0,"warm":[],"when_stale":true},"retention":{"payload_bytes":null,"positions":null,"revert_only":false,"revisions":null,"seconds":null},"sensitive":false,"shape":"int","skip_unchanged":false,"timer":false,"version":1}]}');
INSERT INTO "statesman_cells" VALUES(5,1,'retention',NULL,'{"revisions":50,"seconds":null,"positions":null,"payload_bytes":null,"revert_only":false}');
INSERT INTO "statesman_cells" VALUES(6,0,'sweep	shop	alarm	counts	50,,,',NULL,'32');
INSERT INTO "statesman_cells" VALUES(7,0,'sweep	shop	bank/account	counts	50,,,',NULL,'32');
INSERT INTO "statesman_cells" VALUES(8,0,'sweep	shop	limit	counts	50,,,',NULL,'32');
INSERT INTO "statesman_cells" VALUES(9,0,'sweep	shop	price	counts	50,,,',NULL,'32');
INSERT INTO "statesman_cells" VALUES(10,0,'sweep	shop	profile	counts	50,,,',NULL,'32');
INSERT INTO "statesman_cells" VALUES(11,0,'sweep	shop	rate	counts	50,,,',NULL,'32');
INSERT INTO "statesman_cells" VALUES(12,0,'sweep	shop	recent	counts	2,15768000000.0,,',NULL,'32');
INSERT INTO "statesman_cells" VALUES(13,0,'sweep	shop	secret	counts	1,,,',NULL,'32');
INSERT INTO "statesman_cells" VALUES(14,0,'receipt	be70ed1e9650c6ee8188457d	94ccaf5bd1dc02db207d09e7',17345836801000000,'["fd9f15ebea194b06a6195869",[["shop","bank/account","first"],1,0,1577836801000000,0,2,"10",1,null,null,0,null,"{\"by\":\"teller\"}",3,0,16810464199104],null,0,false]');
INSERT INTO "statesman_cells" VALUES(15,0,'receipt	be70ed1e9650c6ee8188457d	8f38d453703a8a992d626aab',17345836801000000,'["e15bcb6939ff82ed04dc5344",[["shop","bank/account","first"],2,1,1577836801000000,2,2,"15",1,null,null,0,null,null,4,0,16810464199105],null,0,false]');
INSERT INTO "statesman_cells" VALUES(16,0,'receipt	be70ed1e9650c6ee8188457d	a7fea3076e5e5882cc40d8da',17345836801000000,'["7cd2231cbfa164d33c48a628",[["shop","bank/account","first"],3,1,1577836801000000,4,2,"11",1,null,null,0,null,null,5,1,16810464199106],[["shop","bank/account","first"],2,1,1577836801000000,2,2,"15",1,null,null,0,null,null,4,0,16810464199105],1577836801000000,false]');
INSERT INTO "statesman_cells" VALUES(17,0,'receipt	8aeec91b0e7e932cd060c4ed	a7fea3076e5e5882cc40d8da',17345836801000000,'["7cd2231cbfa164d33c48a628",[["shop","bank/account","second"],1,1,1577836801000000,0,1,"4",1,null,null,0,null,null,6,0,16810464199106],[["shop","bank/account","second"],0,4,0,0,0,null,1,null,null,0,null,null,0,0,0],1577836801000000,false]');
INSERT INTO "statesman_cells" VALUES(18,0,'receipt	133027236cd3a00cd9ae1e10	097050eba9909f9e985364b9',17345836801000000,'["7cd2231cbfa164d33c48a628",[["shop","limit","a"],1,0,1577836801000000,0,4,"null",1,null,null,0,null,null,2,0,16810464199103],null,1577836801000000,false]');
INSERT INTO "statesman_cells" VALUES(19,0,'receipt	ad68bf3b24a9d91d963a08a2	0010e06ad7290cff4a25ae7b',17345836801000000,'["",[["shop","bank/account","gone"],1,7,1577836801000000,0,0,null,1,null,null,0,null,null,7,0,16810464199107],null,0,true]');
INSERT INTO "statesman_cells" VALUES(20,0,'epoch	shop	rate',NULL,'[1,["v"]]');
INSERT INTO "statesman_cells" VALUES(21,0,'receipt	166212fcea7134368bd29c59	a0f8da67c9a914b30b9e2be1',17345836801000000,'["631ad02c9e96dfd585bc70bc",[["shop","secret",""],2,0,1577836801000000,5,5,null,1,null,null,0,null,null,28,0,16810464199127],null,0,true]');
INSERT INTO "statesman_cells" VALUES(22,0,'pruned	shop	secret',NULL,'27');
INSERT INTO "statesman_cells" VALUES(23,0,'pruned	shop	recent',NULL,'30');
INSERT INTO "statesman_cells" VALUES(24,0,'consumer	shop	outbox',NULL,'[4,["bank/account"]]');
INSERT INTO "statesman_cells" VALUES(25,0,'lease	consumer	shop	outbox',1577836806000000,'"229fec676b715467ea1c8c98"');
CREATE TABLE "statesman_format" (
   "id" INTEGER PRIMARY KEY,
   "version" INTEGER NOT NULL,
   "scrubs" INTEGER NOT NULL
);
INSERT INTO "statesman_format" VALUES(1,1,1);
CREATE TABLE "statesman_heads" (
   "id" INTEGER PRIMARY KEY,
   "namespace" INTEGER NOT NULL,
   "root" TEXT NOT NULL,
   "path" TEXT NOT NULL,
   "partition" TEXT NOT NULL,
   "revision" INTEGER NOT NULL,
   "due" INTEGER
);
INSERT INTO "statesman_heads" VALUES(1,0,'shop','price','',1,NULL);
INSERT INTO "statesman_heads" VALUES(2,1,'shop','bank/account','first',1,NULL);
INSERT INTO "statesman_heads" VALUES(3,0,'shop','limit','a',1,NULL);
INSERT INTO "statesman_heads" VALUES(4,0,'shop','bank/account','first',3,NULL);
INSERT INTO "statesman_heads" VALUES(5,0,'shop','bank/account','second',1,NULL);
INSERT INTO "statesman_heads" VALUES(6,0,'shop','bank/account','gone',2,NULL);
INSERT INTO "statesman_heads" VALUES(7,0,'shop','bank/account','naïve	/''%',2,NULL);
INSERT INTO "statesman_heads" VALUES(8,0,'shop','limit','b',3,NULL);
INSERT INTO "statesman_heads" VALUES(9,0,'shop','limit','c',2,NULL);
INSERT INTO "statesman_heads" VALUES(10,0,'shop','rate','stale',1,NULL);
INSERT INTO "statesman_heads" VALUES(11,0,'shop','rate','lasting',1,NULL);
INSERT INTO "statesman_heads" VALUES(12,0,'shop','rate','void',2,NULL);
INSERT INTO "statesman_heads" VALUES(13,0,'shop','rate','failed',2,NULL);
INSERT INTO "statesman_heads" VALUES(14,0,'shop','alarm','fired',2,NULL);
INSERT INTO "statesman_heads" VALUES(15,0,'shop','alarm','overdue',1,1577840400000000);
INSERT INTO "statesman_heads" VALUES(16,0,'shop','alarm','later',1,17345836800000000);
INSERT INTO "statesman_heads" VALUES(17,0,'shop','profile','',1,NULL);
INSERT INTO "statesman_heads" VALUES(18,0,'shop','secret','',2,NULL);
INSERT INTO "statesman_heads" VALUES(19,0,'shop','recent','',4,NULL);
CREATE TABLE "statesman_namespaces" (
   "id" INTEGER PRIMARY KEY,
   "name" TEXT NOT NULL,
   "position" INTEGER NOT NULL DEFAULT 0,
   "committed_at" INTEGER NOT NULL DEFAULT 0,
   "session" INTEGER NOT NULL DEFAULT 0,
   "since" INTEGER NOT NULL DEFAULT 0,
   "token" INTEGER NOT NULL DEFAULT 0,
   "claimed" INTEGER NOT NULL DEFAULT 0
);
INSERT INTO "statesman_namespaces" VALUES(0,'default',32,1577836801000000,51889344081814,21,0,0);
INSERT INTO "statesman_namespaces" VALUES(1,'claimed',1,1577836801000000,8932146363934,0,1,1);
CREATE TABLE "statesman_records" (
   "id" INTEGER PRIMARY KEY,
   "head" INTEGER NOT NULL,
   "revision" INTEGER NOT NULL,
   "operation" INTEGER NOT NULL,
   "committed_at" INTEGER NOT NULL,
   "earlier_bytes" INTEGER NOT NULL,
   "size" INTEGER NOT NULL,
   "version" INTEGER NOT NULL,
   "flags" INTEGER NOT NULL,
   "rest" INTEGER NOT NULL,
   "commit_id" INTEGER NOT NULL,
   "fresh_until" INTEGER,
   "due" INTEGER,
   "error" TEXT,
   "metadata" TEXT,
   "value" TEXT
);
INSERT INTO "statesman_records" VALUES(1,1,1,0,1577836800000000,0,1,1,0,0,47067919698720,NULL,NULL,NULL,NULL,'3');
INSERT INTO "statesman_records" VALUES(2,3,1,0,1577836801000000,0,4,1,0,0,16810464199103,NULL,NULL,NULL,NULL,'null');
INSERT INTO "statesman_records" VALUES(3,4,1,0,1577836801000000,0,2,1,0,0,16810464199104,NULL,NULL,NULL,'{"by":"teller"}','10');
INSERT INTO "statesman_records" VALUES(4,4,2,1,1577836801000000,2,2,1,0,0,16810464199105,NULL,NULL,NULL,NULL,'15');
INSERT INTO "statesman_records" VALUES(5,4,3,1,1577836801000000,4,2,1,0,1,16810464199106,NULL,NULL,NULL,NULL,'11');
INSERT INTO "statesman_records" VALUES(6,5,1,1,1577836801000000,0,1,1,0,0,16810464199106,NULL,NULL,NULL,NULL,'4');
INSERT INTO "statesman_records" VALUES(7,6,1,7,1577836801000000,0,0,1,0,0,16810464199107,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "statesman_records" VALUES(8,6,2,7,1577836801000000,2,0,1,0,0,16810464199108,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "statesman_records" VALUES(9,7,1,0,1577836801000000,0,1,1,0,0,16810464199109,NULL,NULL,NULL,NULL,'1');
INSERT INTO "statesman_records" VALUES(10,7,2,4,1577836801000000,1,0,1,0,0,16810464199110,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "statesman_records" VALUES(11,8,1,0,1577836801000000,0,1,1,0,0,16810464199111,NULL,NULL,NULL,NULL,'1');
INSERT INTO "statesman_records" VALUES(12,8,2,0,1577836801000000,1,1,1,0,0,16810464199112,NULL,NULL,NULL,NULL,'2');
INSERT INTO "statesman_records" VALUES(13,9,1,0,1577836801000000,0,1,1,0,0,16810464199113,NULL,NULL,NULL,NULL,'3');
INSERT INTO "statesman_records" VALUES(14,8,3,6,1577836801000000,2,1,1,0,1,16810464199114,NULL,NULL,NULL,NULL,'1');
INSERT INTO "statesman_records" VALUES(15,9,2,6,1577836801000000,1,0,1,0,0,16810464199114,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "statesman_records" VALUES(16,10,1,2,1577836801000000,0,3,1,0,0,16810464199115,1577836861000000,NULL,NULL,NULL,'1.5');
INSERT INTO "statesman_records" VALUES(17,11,1,2,1577836801000000,0,3,1,2,0,16810464199116,17345836801000000,NULL,NULL,NULL,'2.5');
INSERT INTO "statesman_records" VALUES(18,12,1,2,1577836801000000,0,3,1,0,0,16810464199117,1577836861000000,NULL,NULL,NULL,'3.5');
INSERT INTO "statesman_records" VALUES(19,13,1,2,1577836801000000,0,3,1,0,0,16810464199118,1577836861000000,NULL,NULL,NULL,'4.5');
INSERT INTO "statesman_records" VALUES(20,13,2,5,1577836801000000,3,3,1,0,0,16810464199119,1577836861000000,NULL,'{"type":"LookupError","message":"no quote"}',NULL,'4.5');
INSERT INTO "statesman_records" VALUES(21,12,2,3,1577836801000000,3,3,1,1,0,16810464199120,1577836801000000,NULL,NULL,NULL,'3.5');
INSERT INTO "statesman_records" VALUES(22,14,1,0,1577836801000000,0,45,1,0,0,16810464199121,NULL,1577836800000000,NULL,NULL,'{"due":"2020-01-01T00:00:00+00:00","rings":0}');
INSERT INTO "statesman_records" VALUES(23,14,2,1,1577836801000000,45,45,1,4,0,16810464199122,NULL,1577836800000000,NULL,NULL,'{"due":"2020-01-01T00:00:00+00:00","rings":1}');
INSERT INTO "statesman_records" VALUES(24,15,1,0,1577836801000000,0,45,1,0,0,16810464199123,NULL,1577840400000000,NULL,NULL,'{"due":"2020-01-01T01:00:00+00:00","rings":0}');
INSERT INTO "statesman_records" VALUES(25,16,1,0,1577836801000000,0,45,1,0,0,16810464199124,NULL,17345836800000000,NULL,NULL,'{"due":"2519-09-02T00:00:00+00:00","rings":0}');
INSERT INTO "statesman_records" VALUES(26,17,1,0,1577836801000000,0,272,1,0,0,16810464199125,NULL,NULL,NULL,NULL,'{"name":"Zoë ''Z'' \u0000\n☃","tier":"gold","payment":{"$type":"Invoice","days":30},"credit":"10.50","id":"00000000-0000-0000-0000-000000000007","born":"1990-02-03","seen":"2020-01-01T00:00:00+00:00","photo":"AP8=","tags":["a","b"],"scores":{"1":[0.1,1e300]},"note":null}');
INSERT INTO "statesman_records" VALUES(28,18,2,0,1577836801000000,5,5,1,0,0,16810464199127,NULL,NULL,NULL,NULL,'"new"');
INSERT INTO "statesman_records" VALUES(31,19,3,0,1577836801000000,2,1,1,0,0,16810464199130,NULL,NULL,NULL,NULL,'3');
INSERT INTO "statesman_records" VALUES(32,19,4,0,1577836801000000,3,1,1,0,0,16810464199131,NULL,NULL,NULL,NULL,'4');
INSERT INTO "statesman_records" VALUES(17592186044417,2,1,0,1577836801000000,0,4,1,0,0,13933063139293,NULL,NULL,NULL,NULL,'1000');
CREATE UNIQUE INDEX "statesman_namespaces_key"
    ON "statesman_namespaces" ("name");
CREATE UNIQUE INDEX "statesman_heads_key"
    ON "statesman_heads" ("namespace", "root", "path", "partition");
CREATE UNIQUE INDEX "statesman_records_key"
    ON "statesman_records" ("head", "revision");
CREATE UNIQUE INDEX "statesman_cells_key"
    ON "statesman_cells" ("namespace", "key");
CREATE INDEX statesman_heads_due ON statesman_heads (namespace, root, path, due, partition) WHERE due IS NOT NULL;
CREATE INDEX statesman_cells_expires ON statesman_cells (namespace, expires) WHERE expires IS NOT NULL;
CREATE VIEW "statesman_current" AS 
SELECT n.name AS namespace, h.root, h.path, NULLIF(h.partition, '') AS partition, h.revision,
  r.id % 17592186044416 AS position,
  CASE WHEN r.error IS NOT NULL THEN 'faulted' WHEN r.flags & 1 THEN 'invalidated'
    WHEN r.size = 0 THEN 'cleared' WHEN r.fresh_until / 1e6 < strftime('%s', 'now') + 0 THEN 'stale'
    ELSE 'ready' END AS status,
  CASE r.operation WHEN 0 THEN 'set' WHEN 1 THEN 'updated' WHEN 2 THEN 'refreshed' WHEN 3 THEN 'invalidated' WHEN 4 THEN 'cleared' WHEN 5 THEN 'faulted' WHEN 6 THEN 'reverted' WHEN 7 THEN 'erased' END AS operation,
  strftime('%Y-%m-%dT%H:%M:%fZ', r.committed_at / 1e6, 'unixepoch') AS committed_at,
  strftime('%Y-%m-%dT%H:%M:%fZ', r.fresh_until / 1e6, 'unixepoch') AS fresh_until,
  CASE WHEN c.key IS NULL THEN r.value END AS value,
  CASE WHEN c.key IS NULL THEN r.error ELSE json_remove(r.error, '$.message') END AS error,
  r.metadata
FROM statesman_heads h
JOIN statesman_namespaces n ON n.id = h.namespace
JOIN statesman_records r ON r.head = h.id AND r.revision = h.revision
LEFT JOIN statesman_cells c
  ON c.namespace = h.namespace AND c.key = 'sensitive' || char(9) || h.root || char(9) || h.path;
COMMIT;
