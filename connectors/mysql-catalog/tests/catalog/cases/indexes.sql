-- Names that the server makes up.
CREATE TABLE t (a INT UNIQUE, b INT, `primary` INT, KEY (a), KEY (A, b), KEY b_2 (b), KEY (b), KEY (b, a), KEY (`primary`));
ALTER TABLE t DROP INDEX a_2, ADD KEY (a, `primary`), ADD CONSTRAINT one UNIQUE (b), ADD CONSTRAINT two UNIQUE KEY three (b, a);
ALTER TABLE t RENAME INDEX one TO uno, ADD CONSTRAINT ignored PRIMARY KEY (b);
DROP INDEX `PRIMARY` ON t;
CREATE TABLE u (a INT PRIMARY KEY UNIQUE);
CREATE TABLE v (a SERIAL PRIMARY KEY);
CREATE TABLE w (a SERIAL UNIQUE);

-- Which unique index stands in for a primary key.
CREATE TABLE t (a INT, b VARCHAR(9) NOT NULL, c INT NOT NULL, d INT NOT NULL, UNIQUE (a), UNIQUE (b(3)), UNIQUE (c), UNIQUE (d));
ALTER TABLE t MODIFY a INT NOT NULL;
DROP INDEX c ON t;
ALTER TABLE t MODIFY d INT;
CREATE UNIQUE INDEX whole USING BTREE ON t (b(9)) COMMENT 'all of it' ALGORITHM = INPLACE LOCK = NONE;

-- Indexes follow their columns.
CREATE TABLE t (a VARCHAR(20), b INT, c TEXT, d POINT NOT NULL, KEY k (a(10) DESC, b ASC), KEY (c(30)), SPATIAL KEY (d));
CREATE FULLTEXT INDEX words ON t (c);
ALTER TABLE t CHANGE a e VARCHAR(8);
ALTER TABLE t MODIFY e VARCHAR(40), DROP b;
ALTER TABLE t DROP c, ADD INDEX type TYPE BTREE (e) KEY_BLOCK_SIZE = 8;
CREATE TABLE u (a INT NOT NULL, UNIQUE KEY (a) USING HASH);

-- A whole column's index can turn into a prefix.
CREATE TABLE t (a VARCHAR(4) NOT NULL UNIQUE, b INT);
ALTER TABLE t DROP a, ADD a VARCHAR(9) NOT NULL;
CREATE TABLE u (
  a ENUM('new', 'paid') CHARSET latin1 UNIQUE, b ENUM('n', 'p') CHARSET latin1 UNIQUE, c ENUM('new') UNIQUE,
  d SET('new', 'paid') CHARSET latin1 UNIQUE, e ENUM('new') CHARSET latin1 UNIQUE, f ENUM('new') UNIQUE,
  g SET('a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'i') CHARSET latin1 UNIQUE, h INT UNIQUE
);
ALTER TABLE u MODIFY a VARCHAR(9) CHARSET latin1, MODIFY b VARCHAR(9) CHARSET latin1, MODIFY c VARCHAR(9),
  MODIFY d VARCHAR(9) CHARSET latin1, MODIFY e VARCHAR(9), MODIFY f VARCHAR(9) CHARSET latin1, MODIFY g CHAR(9),
  MODIFY h CHAR(20) CHARSET latin1;

-- on: mysql-8 mysql-9
CREATE TABLE t (a INT NOT NULL, b JSON, UNIQUE ((a + 1)), KEY ((a * 2) DESC, a), KEY tags ((CAST(b AS UNSIGNED ARRAY))) INVISIBLE);
ALTER TABLE t ALTER INDEX tags VISIBLE, ADD c TEXT, ADD FULLTEXT (c) WITH PARSER ngram, ADD CONSTRAINT one UNIQUE (a);
ALTER TABLE t DROP INDEX functional_index, DROP CONSTRAINT one;

-- Unique indexes too long for a B-tree.
-- on: mariadb
CREATE TABLE t (a TEXT NOT NULL UNIQUE, b VARCHAR(800) NOT NULL UNIQUE, c VARCHAR(700) NOT NULL UNIQUE);
ALTER TABLE t MODIFY b VARCHAR(10) NOT NULL;
CREATE TABLE u (a INT NOT NULL, UNIQUE (a) USING HASH);
ALTER TABLE u ADD b INT;

-- on: mariadb
CREATE TABLE t (a INT, b INT, KEY k (a) IGNORED);
CREATE INDEX IF NOT EXISTS k ON t (b);
CREATE OR REPLACE UNIQUE INDEX k ON t (a, b) NOWAIT;
ALTER TABLE t ADD KEY IF NOT EXISTS (a), ADD PRIMARY KEY IF NOT EXISTS (b), ALTER INDEX k NOT IGNORED;
ALTER TABLE t ADD KEY IF NOT EXISTS (a), ADD PRIMARY KEY IF NOT EXISTS (a), DROP CONSTRAINT IF EXISTS k;
DROP INDEX IF EXISTS missing ON t WAIT 5;
CREATE TABLE u (id INT, s DATE, e DATE, PERIOD FOR stay (s, e), period INT, UNIQUE (id, s));

-- Foreign keys, and the indexes made for them.
CREATE TABLE parent (id INT PRIMARY KEY, code INT, UNIQUE (code), UNIQUE (id, code));
CREATE TABLE child (
  a INT, b INT, c INT, d INT, KEY (d, a),
  FOREIGN KEY (a) REFERENCES parent (id) ON DELETE CASCADE,
  CONSTRAINT named FOREIGN KEY (b) REFERENCES shop.parent (CODE) ON UPDATE SET NULL ON DELETE NO ACTION,
  FOREIGN KEY by_c (c) REFERENCES parent (id) ON UPDATE CASCADE,
  CONSTRAINT FOREIGN KEY (d) REFERENCES parent (id) ON DELETE RESTRICT
);
ALTER TABLE child ADD INDEX wider (a, b);
ALTER TABLE child ADD FOREIGN KEY (b, c) REFERENCES parent (id, code);
ALTER TABLE child DROP FOREIGN KEY child_ibfk_1;
ALTER TABLE child ADD FOREIGN KEY again (a) REFERENCES parent (id);
ALTER TABLE child CHANGE c e INT;
ALTER TABLE parent CHANGE id pk INT;
RENAME TABLE parent TO elder, child TO younger;
CREATE TABLE copy LIKE younger;
ALTER TABLE copy ADD INDEX widest (e, a);
ALTER TABLE younger DROP FOREIGN KEY named, DROP FOREIGN KEY younger_ibfk_2;
CREATE TABLE inline (a INT REFERENCES elder (pk) ON DELETE CASCADE, b INT);
CREATE TABLE unenforced (a INT, FOREIGN KEY (a) REFERENCES elder (pk)) ENGINE = MyISAM;

-- A table that refers to itself, and a parent in another database.
CREATE DATABASE other;
CREATE TABLE t (id INT PRIMARY KEY, boss INT, FOREIGN KEY (boss) REFERENCES t (id) ON DELETE SET NULL);
ALTER TABLE t CHANGE id pk INT;
CREATE TABLE other.u (id INT PRIMARY KEY, a INT, FOREIGN KEY (a) REFERENCES shop.t (pk), FOREIGN KEY (a) REFERENCES u (id));
ALTER TABLE t RENAME TO other.v;

-- A reference that names no columns.
-- on: mysql-9 mariadb
CREATE TABLE parent (id INT PRIMARY KEY);
CREATE TABLE child (id INT REFERENCES parent ON UPDATE CASCADE);
ALTER TABLE child DROP CONSTRAINT child_ibfk_1;

-- A column that is dropped and added again as text stays indexed, by as many characters as it had bytes.
CREATE TABLE t (
  a MEDIUMINT, b DECIMAL(23, 11), c DOUBLE, d BIT(9), e DATE, f TIME(3), g TIMESTAMP(6) NULL,
  h DATETIME(1), i YEAR, j ENUM('x') CHARSET latin1, k SET('x'), l FLOAT, z INT,
  KEY (a, b, c, d, e, f, g, h, i, j, k, l)
);
ALTER TABLE t DROP a, DROP b, DROP c, DROP d, DROP e, DROP f, DROP g, DROP h, DROP i, DROP j, DROP k, DROP l,
  ADD (a CHAR(20), b CHAR(20), c CHAR(20), d CHAR(20), e CHAR(20), f CHAR(20)),
  ADD (g CHAR(20), h CHAR(20), i CHAR(20), j CHAR(20), k CHAR(20), l CHAR(20));

-- A CHANGE that finds its new name among the added columns takes the indexes of its old name along.
-- on: mariadb
CREATE TABLE t (a CHAR(3), b INT, z INT, KEY (a), KEY (b));
ALTER TABLE t DROP a, ADD c INT, CHANGE a c CHAR(9);
ALTER TABLE t DROP b, ADD b INT, CHANGE x b BIGINT;
