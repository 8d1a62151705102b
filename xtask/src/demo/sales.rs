//! Sales from Kafka, looked up in MySQL and summed there.

use std::path::PathBuf;

use anyhow::Result;
use rowtide_testkit::{ADMIN_PASSWORD, ADMIN_USER, Database, Job, Kafka, Message, MySql, Run, install};

use super::{await_table, print_indented, step, stop};

const PRODUCTS: &str = include_str!("../../../examples/products.sql");
const SCRIPT: &str = include_str!("../../../examples/sales-by-category.sql");
const FILE: &str = "sales-by-category.sql";
const TOPIC: &str = "sales";
const NEW_PRODUCT: &str = "INSERT INTO store.products VALUES ('TRAY', 'tableware', 14.00)";

struct Demo {
    mysql: MySql,
    kafka: Kafka,
    /// Each product and quantity that has been sent.
    sales: Vec<(&'static str, u32)>,
}

pub fn run(rowtide: PathBuf) -> Result<()> {
    step("1. Start a private Kafka broker and a MySQL server, and load examples/products.sql");
    let (mysql, kafka) = (MySql::try_start(&install::any_mysqld()?, &[])?, Kafka::try_start(&[])?);
    mysql.try_run(PRODUCTS)?;
    kafka.create_topic(TOPIC, 2, &[]);
    println!("   Kafka is at {}, and MySQL on port {}.", kafka.address(), mysql.port());
    let job = Job::empty(rowtide).env("KAFKA", kafka.address()).env("MYSQL_PORT", mysql.port());
    let job = job.env("MYSQL_USER", ADMIN_USER).env("MYSQL_PASSWORD", ADMIN_PASSWORD);
    job.write(FILE, SCRIPT);
    let mut demo = Demo { mysql, kafka, sales: Vec::new() };

    step("2. rowtide run examples/sales-by-category.sql");
    let mut run = job.spawn(&["run", FILE]);
    demo.sell(&[("MUG", 4), ("KETTLE", 1), ("SENCHA", 2), ("MUG", 2)]);
    demo.follow(&mut run, "Each sale has found its product")?;

    step("3. Add a product while rowtide runs, and sell it");
    println!("   mysql> {NEW_PRODUCT};");
    demo.mysql.try_run(NEW_PRODUCT)?;
    demo.sell(&[("TRAY", 1), ("ASSAM", 3)]);
    demo.follow(&mut run, "The cache lacked it, so MySQL was asked")?;

    step("4. kill -9 rowtide, sell more, and start rowtide again");
    run.kill();
    demo.sell(&[("KETTLE", 2), ("SENCHA", 1)]);
    let mut run = job.spawn(&["run", FILE]);
    demo.follow(&mut run, "The sums go on, and each sale counts once")?;

    step("5. Stop rowtide with Ctrl-C");
    stop(run)?;
    println!("\nThe demo's servers and files are now removed.");
    Ok(())
}

impl Demo {
    fn sell(&mut self, sales: &[(&'static str, u32)]) {
        for (sku, quantity) in sales {
            let message = format!(r#"{{"sku": "{sku}", "quantity": {quantity}}}"#);
            println!("   {TOPIC}> {message}");
            self.kafka.produce(TOPIC, [Message::of(message)]);
        }
        self.sales.extend(sales);
    }

    /// Waits until the sums are those that MySQL itself makes of the sales, and shows them.
    fn follow(&self, run: &mut Run, news: &str) -> Result<()> {
        let sales = self.sales.iter().map(|(sku, quantity)| format!("SELECT '{sku}' sku, {quantity} quantity"));
        let expected = self.mysql.try_rows(&format!(
            "SELECT category, COUNT(*), SUM(quantity * price) FROM ({}) sales JOIN store.products USING (sku)
             GROUP BY 1 ORDER BY 1",
            sales.collect::<Vec<_>>().join(" UNION ALL ")
        ))?;
        let table = await_table(run, &self.mysql, "store.revenue", &["category", "sales", "revenue"], expected)?;
        println!("   {news}:");
        print_indented(&table);
        Ok(())
    }
}
