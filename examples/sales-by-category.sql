-- Keeps the revenue of each category up to date in MySQL, from sales in Kafka and the products in products.sql.
-- `cargo xtask demo sales` runs this file. To run it on servers of your own:
--   KAFKA=host:9092 MYSQL_PORT=3306 MYSQL_USER=... MYSQL_PASSWORD=... rowtide run examples/sales-by-category.sql

-- Messages such as {"sku": "MUG", "quantity": 2}
CREATE TABLE sales (
  sku      STRING,
  quantity INT,
  arrived  AS PROCTIME()
) WITH (
  'connector' = 'kafka',
  'topic' = 'sales',
  'properties.bootstrap.servers' = '${KAFKA}',
  'properties.group.id' = 'sales-by-category',
  'scan.startup.mode' = 'earliest-offset',
  'format' = 'json'
);

CREATE TABLE products (
  sku      STRING,
  category STRING,
  price    DECIMAL(8, 2)
) WITH (
  'connector' = 'jdbc',
  'url' = 'jdbc:mysql://127.0.0.1:${MYSQL_PORT}/store',
  'table-name' = 'products',
  'username' = '${MYSQL_USER}',
  'password' = '${MYSQL_PASSWORD}',
  -- A changed price counts within a minute, and a new product at once.
  'lookup.cache' = 'PARTIAL',
  'lookup.partial-cache.expire-after-write' = '1 min',
  'lookup.partial-cache.cache-missing-key' = 'false'
);

CREATE TABLE revenue (
  category VARCHAR(32) PRIMARY KEY NOT ENFORCED,
  sales    BIGINT,
  revenue  DECIMAL(38, 2)
) WITH (
  'connector' = 'jdbc',
  'url' = 'jdbc:mysql://127.0.0.1:${MYSQL_PORT}/store',
  'table-name' = 'revenue',
  'username' = '${MYSQL_USER}',
  'password' = '${MYSQL_PASSWORD}'
);

INSERT INTO revenue
SELECT p.category, COUNT(*), SUM(s.quantity * p.price)
FROM sales AS s
JOIN products FOR SYSTEM_TIME AS OF s.arrived AS p ON s.sku = p.sku
GROUP BY p.category;
