//! `cargo xtask demo`: the examples from end to end, narrated.

mod sales;
mod shop;

use anyhow::{Result, ensure};
use rowtide_testkit::{Database, Row, Run};

use crate::{cargo, table};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Example {
    /// Copy a small sharded shop from MySQL into SQLite, and follow its changes
    Shop,
    /// Sum the sales in a Kafka topic by the category that MySQL has for each product. It needs Java and Maven
    Sales,
}

pub fn run(example: Example) -> Result<()> {
    let rowtide = cargo::build_rowtide("dev")?;
    match example {
        Example::Shop => shop::run(rowtide),
        Example::Sales => sales::run(rowtide),
    }
}

/// Waits until a table, in the order of its first two columns, has the `expected` rows. Returns it for showing.
fn await_table(
    run: &mut Run,
    database: &dyn Database,
    table: &str,
    columns: &[&str],
    expected: Vec<Row>,
) -> Result<String> {
    let sql = format!("SELECT {} FROM {table} ORDER BY 1, 2", columns.join(", "));
    run.try_wait_until(&format!("{table} is up to date"), |_| {
        database.try_rows(&sql).is_ok_and(|rows| rows == expected)
    })?;
    let rows: Vec<Vec<String>> =
        expected.into_iter().map(|row| row.into_iter().map(Option::unwrap_or_default).collect()).collect();
    Ok(format!("\n{table}\n{}", table::markdown(columns, &rows)))
}

fn stop(mut run: Run) -> Result<()> {
    run.interrupt();
    ensure!(run.wait().success(), "rowtide did not stop cleanly:\n{}", run.stderr());
    println!("   The log of this second run:");
    print_indented(&run.stderr());
    Ok(())
}

fn step(title: &str) {
    println!("\n{title}");
}

fn print_indented(text: &str) {
    text.lines().for_each(|line| println!("{}", format!("   {line}").trim_end()));
}
