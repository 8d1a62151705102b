//! Seeded random DDL over a few names, so that clauses collide. What the server refuses is passed over.
//!
//! Set `ROWTIDE_DDL_SEEDS` to a range such as `100..600` for a longer search.

use std::ops::Range;

use fastrand::Rng;
use rowtide_mysql_catalog::Server;
use rowtide_testkit::Flavor;

use crate::live::{self, Live};

const SEEDS: Range<u64> = 0..25;
const STATEMENTS_PER_SEED: usize = 40;

/// A grammar: `<rule>` stands for one of that rule's choices. A choice that starts with `8:` needs MySQL 8 or
/// MariaDB, and one that starts with `M:` needs MariaDB.
const GRAMMAR: &str = include_str!("cases/grammar.txt");

pub fn run(flavor: Flavor) {
    let (mysql, _turn) = live::exclusive(flavor);
    let mut live = Live::new(mysql);
    let mut accepted = 0;
    for seed in seeds() {
        let mut rng = Rng::with_seed(seed);
        live.start_case();
        live.run("CREATE TABLE t (a INT, b VARCHAR(20) NOT NULL, c TEXT, d BIGINT NOT NULL)").unwrap();
        for _ in 0..STATEMENTS_PER_SEED {
            let sql = expand("<statement>", &mut rng, live.server());
            accepted += usize::from(live.run(&format!("/* seed {seed} */ {sql}")).is_ok());
        }
    }
    live.finish();
    assert!(accepted * 8 > seeds().count() * STATEMENTS_PER_SEED, "the server accepted only {accepted} statements");
}

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("ROWTIDE_DDL_SEEDS") else { return SEEDS };
    let (start, end) = range.split_once("..").expect("a range such as 100..600");
    start.parse().unwrap()..end.parse().unwrap()
}

fn expand(template: &str, rng: &mut Rng, server: &Server) -> String {
    let mut sql = template.to_owned();
    while let (Some(start), Some(end)) = (sql.find('<'), sql.find('>')) {
        let choice = rng.choice(choices(&sql[start + 1..end], server)).expect("a rule with choices");
        sql.replace_range(start..=end, choice);
    }
    sql
}

fn choices(rule: &str, server: &Server) -> Vec<&'static str> {
    let usable = |choice: &'static str| match choice.split_once(':') {
        Some(("8", choice)) => (server.version.0 >= 8).then_some(choice),
        Some(("M", choice)) => server.mariadb.then_some(choice),
        _ => Some(choice),
    };
    let lines = GRAMMAR.lines().filter_map(|line| line.strip_prefix(rule)?.strip_prefix(" = "));
    lines.flat_map(|line| line.split('|')).map(str::trim).filter_map(usable).collect()
}
