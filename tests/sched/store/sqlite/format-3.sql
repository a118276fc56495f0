-- What a file of format 3 has besides all of format-2.sql. Never change it.
CREATE TABLE attribute_lists (
  number INTEGER PRIMARY KEY, end_serial INTEGER NOT NULL, attributes TEXT NOT NULL
) STRICT;
INSERT INTO attribute_lists VALUES(1,1099511627777,'cpu_f,ram,battery');
-- A running lease of a closed round.
INSERT INTO leases VALUES(1099511627777,3,X'00010000000000000000000000000003',X'00000000000000000000ffff7f000001',4294967295,21,0,1,0,2,0,0,24,24,0,0,1.0,X'3333333333332040000000000000f0ff000000000000d0bf');
PRAGMA user_version = 3;
