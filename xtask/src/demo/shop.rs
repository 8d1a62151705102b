//! A sharded shop, copied into SQLite.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use rowtide_testkit::{CDC_PASSWORD, Database, Job, MySql, Run, Sqlite, install};

use super::{await_table, print_indented, step, stop};

const SHOP: &str = include_str!("../../../examples/shop.sql");
const PIPELINE: &str = include_str!("../../../examples/shop-to-sqlite.yaml");

const LIVE_CHANGES: &[&str] = &[
    "INSERT INTO shop_2.orders (customer, sku, quantity) VALUES ('Farah', 'KETTLE', 1)",
    "UPDATE shop_1.orders SET status = 'shipped' WHERE id = 2",
    "UPDATE catalog.stock SET on_hand = on_hand - 4 WHERE sku = 'MUG'",
];

const CHANGES_WHILE_DOWN: &[&str] =
    &["DELETE FROM shop_1.orders WHERE id = 3", "UPDATE shop_2.orders SET status = 'paid' WHERE status = 'new'"];

/// A table of the copy, and the query that gives the same rows at the source.
struct View {
    table: &'static str,
    columns: &'static [&'static str],
    at_source: &'static str,
}

const ORDERS: View = View {
    table: "store_orders",
    columns: &["_db_name", "id", "customer", "sku", "quantity", "status"],
    at_source: "SELECT 'shop_1', id, customer, sku, quantity, status FROM shop_1.orders UNION ALL \
                SELECT 'shop_2', id, customer, sku, quantity, status FROM shop_2.orders ORDER BY 1, 2",
};

const STOCK: View = View {
    table: "store_stock",
    columns: &["sku", "warehouse", "on_hand"],
    at_source: "SELECT * FROM catalog.stock ORDER BY 1, 2",
};

struct Demo {
    source: MySql,
    copy: Sqlite,
}

pub fn run(rowtide: PathBuf) -> Result<()> {
    step("1. Start a private MySQL server, and load examples/shop.sql");
    let source = MySql::try_start(&install::any_mysqld()?, &[])?;
    source.try_run(SHOP)?;
    println!("   Version {} is on port {}.", source.try_value("SELECT VERSION()")?, source.port());
    println!("   Orders are in two shards, shop_1 and shop_2, whose ids overlap.");

    step("2. rowtide run examples/shop-to-sqlite.yaml");
    let job = Job::new(rowtide, PIPELINE).env("MYSQL_PORT", source.port()).env("MYSQL_PASSWORD", CDC_PASSWORD);
    let demo = Demo { source, copy: Sqlite::at(job.path("shop.db")) };
    let mut run = job.start();
    demo.follow(&mut run, "The shards are merged into one SQLite table", &[ORDERS, STOCK])?;

    step("3. Change the source while rowtide runs");
    demo.change(LIVE_CHANGES)?;
    demo.follow(&mut run, "The changes have arrived", &[ORDERS, STOCK])?;

    step("4. kill -9 rowtide, change the source, and start rowtide again");
    run.kill();
    demo.change(CHANGES_WHILE_DOWN)?;
    let mut run = job.start();
    demo.follow(&mut run, "It resumed where it was, and missed nothing", &[ORDERS])?;

    step("5. Stop rowtide with Ctrl-C");
    stop(run)?;

    println!("\nThe demo's server and files are now removed. To copy your own tables, start from");
    println!("examples/shop-to-sqlite.yaml, and see what it would do with `cargo run -- check FILE`.");
    Ok(())
}

impl Demo {
    fn change(&self, statements: &[&str]) -> Result<()> {
        for statement in statements {
            println!("   mysql> {statement};");
            self.source.try_run(statement)?;
        }
        Ok(())
    }

    /// Waits until the copy equals the source in `views`, and shows them.
    fn follow(&self, run: &mut Run, news: &str, views: &[View]) -> Result<()> {
        let started = Instant::now();
        let mut tables = String::new();
        for view in views {
            let expected = self.source.try_rows(view.at_source)?;
            run.try_wait_until("the copy exists", |_| self.copy.path().exists())?;
            tables += &await_table(run, &self.copy, view.table, view.columns, expected)?;
        }
        println!("   {news} ({} ms):", started.elapsed().as_millis());
        print_indented(&tables);
        Ok(())
    }
}
