//! Queries.

use rowtide_core::Error;
use rowtide_core::options::Options;
use rowtide_expr::syntax::is_word;
use sqlparser::tokenizer::Token;

use super::{Parsed, Reader};
use crate::tree::{Alias, Grouping, Input, Item, Join, LookupJoin, Name, Query, Select, Term, Unnest, Word};

const DEEPEST_NESTING: usize = 64;
const SUPPORTED: &str = "a query can have projections, filters, UNION ALL, UNNEST, lookup joins and GROUP BY";
/// Words that end a value or a table, where another would be its alias.
const CLAUSES: &[&str] = &[
    "FROM",
    "WHERE",
    "GROUP",
    "HAVING",
    "WINDOW",
    "ORDER",
    "LIMIT",
    "OFFSET",
    "FETCH",
    "UNION",
    "INTERSECT",
    "EXCEPT",
    "JOIN",
    "INNER",
    "LEFT",
    "RIGHT",
    "FULL",
    "CROSS",
    "NATURAL",
    "ON",
    "USING",
    "OPTIONS",
    "FOR",
    "MATCH_RECOGNIZE",
    "OVER",
    "QUALIFY",
    "END",
    "INSERT",
    "CREATE",
    "SELECT",
];

impl Reader<'_, '_> {
    pub(super) fn at_query(&self, from: usize) -> bool {
        let ahead = (from..from + DEEPEST_NESTING).find(|&ahead| *self.peek(ahead) != Token::LParen);
        ahead.is_none_or(|ahead| {
            ["SELECT", "WITH", "VALUES", "TABLE"].iter().any(|word| is_word(self.parser, ahead, word))
        })
    }

    pub(super) fn query(&mut self) -> Parsed<Query> {
        let span = self.here();
        self.depth += 1;
        if self.depth > DEEPEST_NESTING {
            let error = Error::job(format!("queries lie more than {DEEPEST_NESTING} deep within one another"));
            return Err(error.remedy("make views of the inner ones").at(span).into());
        }
        let with = if self.word("WITH") { self.separated(Self::named_query)? } else { Vec::new() };
        let mut terms = self.terms()?;
        while self.word("UNION ALL") {
            terms.extend(self.terms()?);
        }
        self.refuse(&["UNION", "INTERSECT", "EXCEPT", "ORDER BY", "LIMIT", "OFFSET", "FETCH"], SUPPORTED)?;
        self.depth -= 1;
        Ok(Query { with, terms, span })
    }

    fn named_query(&mut self) -> Parsed<(Alias, Query)> {
        self.refuse(&["RECURSIVE"], SUPPORTED)?;
        let name = self.identifier()?;
        let alias = self.with_columns(name)?;
        self.expect(&["AS"])?;
        Ok((alias, self.bracketed(Self::query)?))
    }

    /// One term, or one for each row of VALUES.
    fn terms(&mut self) -> Parsed<Vec<Term>> {
        if *self.peek(0) == Token::LParen {
            return Ok(vec![Term::Nested(self.bracketed(Self::query)?)]);
        }
        if self.word("TABLE") {
            let (items, from) = (vec![Item::Star(None)], Some(self.input()?));
            return Ok(vec![Term::Select(Box::new(Select { items, from, ..Select::default() }))]);
        }
        if self.expect(&["SELECT", "VALUES"])? == "SELECT" {
            return Ok(vec![Term::Select(Box::new(self.select()?))]);
        }
        self.separated(|this| {
            let values = match this.word("ROW") || *this.peek(0) == Token::LParen {
                true => this.bracketed(|this| this.separated(Self::expression))?,
                false => vec![this.expression()?],
            };
            let items = values.into_iter().map(|value| Item::Value(value, None)).collect();
            Ok(Term::Select(Box::new(Select { items, ..Select::default() })))
        })
    }

    fn select(&mut self) -> Parsed<Select> {
        let is_distinct = !self.word("ALL") && self.word("DISTINCT");
        let mut select = Select { items: self.separated(Self::item)?, is_distinct, ..Select::default() };
        if self.word("FROM") {
            if !self.at("UNNEST") {
                select.from = Some(self.input()?);
            } else {
                select.joins.push(Join::Unnest(self.unnest(false)?));
            }
            while let Some(join) = self.joined()? {
                select.joins.push(join);
            }
        }
        select.filter = self.word("WHERE").then(|| self.expression()).transpose()?;
        if self.word("GROUP BY") {
            select.groupings = self.separated(|this| this.grouping(0))?;
        }
        select.having = self.word("HAVING").then(|| self.expression()).transpose()?;
        self.refuse(&["WINDOW", "QUALIFY"], SUPPORTED)?;
        Ok(select)
    }

    fn grouping(&mut self, depth: usize) -> Parsed<Grouping> {
        if depth < DEEPEST_NESTING && self.word("GROUPING SETS") {
            return Ok(Grouping::Sets(self.bracketed(|this| this.separated(|this| this.grouping(depth + 1)))?));
        }
        if self.parser.consume_tokens(&[Token::LParen, Token::RParen]) {
            return Ok(Grouping::None);
        }
        if *self.peek(1) == Token::LParen {
            self.refuse(&["TUMBLE", "HOP", "SESSION"], SUPPORTED)?;
            for (name, grouping) in [("ROLLUP", Grouping::Rollup as fn(_) -> _), ("CUBE", Grouping::Cube)] {
                if self.word(name) {
                    return Ok(grouping(self.bracketed(|this| this.separated(Self::expression))?));
                }
            }
        }
        let keys = self.expression()?;
        self.refuse(&["WITH ROLLUP", "WITH CUBE"], "write `ROLLUP (a, b)` or `CUBE (a, b)`")?;
        Ok(Grouping::Keys(keys))
    }

    fn item(&mut self) -> Parsed<Item> {
        if self.sign(Token::Mul) {
            return Ok(Item::Star(None));
        }
        if (self.peek(1), self.peek(2)) == (&Token::Period, &Token::Mul) {
            let table = self.identifier()?;
            (0..2).for_each(|_| self.parser.advance_token());
            return Ok(Item::Star(Some(table)));
        }
        let value = self.expression()?;
        self.refuse(&["OVER"], SUPPORTED)?;
        Ok(Item::Value(value, self.alias_name()?))
    }

    fn input(&mut self) -> Parsed<(Input, Option<Alias>)> {
        if *self.peek(0) == Token::LParen {
            return Ok((Input::Query(self.bracketed(Self::query)?), self.alias()?));
        }
        if *self.peek(1) == Token::LParen {
            if self.at("TABLE") {
                let error = Error::job("windows and table functions are not supported");
                return Err(error.remedy(SUPPORTED).at(self.here()).into());
            }
            self.refuse(&["LATERAL", "TUMBLE", "HOP", "CUMULATE", "SESSION"], SUPPORTED)?;
        }
        let (name, hints) = (self.name()?, self.options("OPTIONS")?);
        self.refuse(&["FOR SYSTEM_TIME"], "it belongs after the table that is joined")?;
        self.refuse(&["MATCH_RECOGNIZE", "TABLESAMPLE", "PIVOT", "UNPIVOT"], SUPPORTED)?;
        let (alias, hints) = self.alias_and_hints(hints)?;
        Ok((Input::Table(name, hints), alias))
    }

    /// People put a table's hint on either side of its alias.
    fn alias_and_hints(&mut self, hints: Options) -> Parsed<(Option<Alias>, Options)> {
        let (alias, more) = (self.alias()?, self.options("OPTIONS")?);
        Ok((alias, if hints.settings.is_empty() { more } else { hints.overlaid(&more) }))
    }

    fn alias_name(&mut self) -> Parsed<Option<Word>> {
        let is_named = self.word("AS")
            || (matches!(self.peek(0), Token::Word(_))
                && !CLAUSES
                    .iter()
                    .any(|clause| self.at(clause) && (*clause != "OPTIONS" || *self.peek(1) == Token::LParen)));
        is_named.then(|| self.identifier()).transpose()
    }

    fn alias(&mut self) -> Parsed<Option<Alias>> {
        self.alias_name()?.map(|name| self.with_columns(name)).transpose()
    }

    fn with_columns(&mut self, name: Word) -> Parsed<Alias> {
        Ok(Alias { name, columns: if *self.peek(0) == Token::LParen { self.names()? } else { Vec::new() } })
    }

    fn joined(&mut self) -> Parsed<Option<Join>> {
        let start = self.here().start;
        let is_outer = self.word("LEFT JOIN") || self.word("LEFT OUTER JOIN");
        let has_condition = is_outer || self.word("JOIN") || self.word("INNER JOIN");
        let is_other = ["RIGHT", "FULL", "NATURAL"].iter().any(|word| self.word(word));
        if !has_condition && !is_other && !self.word("CROSS JOIN") && !self.sign(Token::Comma) {
            return Ok(None);
        }
        self.word("LATERAL");
        if self.word("TABLE") {
            return Err(Error::job("table functions are not supported")
                .remedy("use UNNEST")
                .at(self.since(start))
                .into());
        }
        let keywords = self.since(start);
        if is_other || !self.at("UNNEST") {
            let is_named = !is_other && matches!(self.peek(0), Token::Word(_));
            let table = is_named.then(|| self.name()).transpose()?;
            let lookup = table.map(|table| self.lookup(table, is_outer, has_condition)).transpose()?.flatten();
            let remedy = "to look rows up, write `[LEFT] JOIN d FOR SYSTEM_TIME AS OF t.proc_time ON ...`";
            let refusal = || Error::job("this kind of JOIN is not supported").remedy(remedy).at(keywords);
            return Ok(Some(Join::Lookup(lookup.ok_or_else(refusal)?)));
        }
        let unnest = self.unnest(is_outer)?;
        if has_condition && !self.word("ON TRUE") {
            let error = Error::job("a JOIN with UNNEST is not supported except ON TRUE");
            return Err(error.remedy("write ON TRUE, and put any condition in WHERE").at(self.here()).into());
        }
        Ok(Some(Join::Unnest(unnest)))
    }

    fn lookup(&mut self, table: Name, is_outer: bool, has_condition: bool) -> Parsed<Option<LookupJoin>> {
        let hints = self.options("OPTIONS")?;
        if !self.word("FOR SYSTEM_TIME AS OF") {
            return Ok(None);
        }
        let (as_of, (alias, hints)) = (self.expression()?, self.alias_and_hints(hints)?);
        self.refuse(&["USING"], "write the condition with ON")?;
        let condition = has_condition.then(|| self.expect(&["ON"]).and_then(|_| self.expression())).transpose()?;
        Ok(Some(LookupJoin { table, hints, as_of, alias, condition, is_outer }))
    }

    fn unnest(&mut self, is_outer: bool) -> Parsed<Unnest> {
        self.expect(&["UNNEST"])?;
        let collection = self.bracketed(Self::expression)?;
        Ok(Unnest { collection, is_outer, counts: self.word("WITH ORDINALITY"), alias: self.alias()? })
    }
}
