-- A store of format 1, which every later release must open. Never edit it.
PRAGMA application_id = 1297306706;
PRAGMA user_version = 1;
PRAGMA journal_mode = WAL;
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE server (
  only_row INTEGER PRIMARY KEY CHECK (only_row = 1),
  clock INTEGER NOT NULL, next_job INTEGER NOT NULL, next_lease INTEGER NOT NULL,
  lease_key BLOB NOT NULL, ticket_key_number INTEGER NOT NULL,
  ticket_key_since INTEGER NOT NULL, ticket_keys BLOB NOT NULL,
  attributes TEXT NOT NULL
) STRICT;
INSERT INTO server VALUES(1,2199023255552,2,4398046511104,X'03000000000000000000000000000004',5,6,X'070000000000000000000000000000080900000000000000000000000000000a','ram,cpu_f,battery');
CREATE TABLE jobs (
  id INTEGER PRIMARY KEY, spec TEXT NOT NULL, proof_key BLOB NOT NULL,
  registered INTEGER NOT NULL, finished INTEGER NOT NULL,
  rounds_opened INTEGER NOT NULL, rounds_done INTEGER NOT NULL,
  allocated_total INTEGER NOT NULL, waited INTEGER NOT NULL
) STRICT;
INSERT INTO jobs VALUES(4294967295,'{"name":"keyboard","demand":100,"total_round":null,"over_selection":1.3,"quorum":1,"public_constraint":"@ram:[4 +inf]","private_constraint":"*","endpoint":"","payload":"it''s\né","sched_timeout":null,"exec_timeout":600,"deadline":null,"heartbeat_timeout":null,"auto":true,"priority":0,"tenant":"default","weight":1,"resources":null,"gang_size":1,"concurrency":null,"runtime":null,"reuse":false,"max_attempts":null,"confirm":"device","cooldown":null}',X'0b0000000000000000000000000000000000000000000000000000000000000c',13,14,15,16,8796093022208,17);
CREATE TABLE rounds (
  job INTEGER NOT NULL, number INTEGER NOT NULL, state INTEGER NOT NULL,
  failure INTEGER NOT NULL, demand INTEGER NOT NULL, sealed INTEGER NOT NULL,
  opened INTEGER NOT NULL, quorum_met INTEGER NOT NULL, filled INTEGER NOT NULL,
  closed INTEGER NOT NULL, allocated INTEGER NOT NULL, reported INTEGER NOT NULL,
  confirmed INTEGER NOT NULL,
  PRIMARY KEY (job, number)
) STRICT, WITHOUT ROWID;
INSERT INTO rounds VALUES(4294967295,21,2,3,22,1,23,24,25,26,27,28,29);
CREATE TABLE leases (
  serial INTEGER PRIMARY KEY, secret INTEGER NOT NULL, device BLOB NOT NULL,
  address BLOB NOT NULL, job INTEGER NOT NULL, round INTEGER NOT NULL,
  seat INTEGER NOT NULL, attempt INTEGER NOT NULL, turn INTEGER NOT NULL,
  state INTEGER NOT NULL, reason INTEGER NOT NULL, confirmed INTEGER NOT NULL,
  accepted INTEGER NOT NULL, started INTEGER NOT NULL, ended INTEGER NOT NULL,
  took_ms INTEGER NOT NULL, speed REAL NOT NULL, attributes BLOB NOT NULL
) STRICT;
INSERT INTO leases VALUES(1099511627776,-2,X'00010000000000000000000000000002',X'00000000000000000000ffff7f000001',4294967295,21,31,32,65535,4,12,1,33,34,35,36,0.10000000000000000555,X'3333333333332040000000000000f0ff000000000000d0bf');
COMMIT;
