-- The MySQL side of sales-by-category.sql, which creates store.revenue itself.

CREATE DATABASE store;

CREATE TABLE store.products (
  sku      VARCHAR(16) PRIMARY KEY,
  category VARCHAR(32) NOT NULL,
  price    DECIMAL(8, 2) NOT NULL
);

INSERT INTO store.products VALUES
  ('ASSAM',  'tea',        6.50),
  ('SENCHA', 'tea',        8.25),
  ('MUG',    'tableware',  9.90),
  ('KETTLE', 'appliances', 39.00);
