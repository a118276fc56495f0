-- What a file of format 2 has besides all of format-1.sql. Never change it.
CREATE TABLE revocations (device BLOB PRIMARY KEY) STRICT, WITHOUT ROWID;
INSERT INTO revocations VALUES (x'00112233445566778899aabbccddeeff');
PRAGMA user_version = 2;
