//! From a query to a relation.

use rowtide_core::error::unknown;
use rowtide_core::options::Options;
use rowtide_core::table::same_name;
use rowtide_core::{DataType, Error, Result, Span};
use rowtide_expr::{Syntax, common_type};

use crate::catalog::Object;
use crate::group::Grouper;
use crate::literal;
use crate::relation::{Heading, Relation, Value};
use crate::script::Session;
use crate::strand::Strand;
use crate::tree::{Alias, Input, Item, Join, Name, Query, Select, Term, Unnest, Word};

/// Views that each use the one before twice would otherwise grow without bound.
const MOST_STEPS: usize = 100_000;

/// As many as MySQL allows.
const MOST_COLUMNS: usize = 4096;

/// The queries that a WITH has named, the innermost last.
type Named<'a> = Vec<(&'a str, Relation)>;

impl Session<'_> {
    pub fn query(&self, query: &Query) -> Result<Relation> {
        self.query_with(query, &mut Vec::new())
    }

    fn query_with<'q>(&self, query: &'q Query, named: &mut Named<'q>) -> Result<Relation> {
        let outer = named.len();
        for (alias, query) in &query.with {
            let mut relation = self.query_with(query, named)?;
            rename(&mut relation.headings, &alias.columns)?;
            named.push((&alias.name.text, relation));
        }
        let mut terms = Vec::new();
        for term in &query.terms {
            let relation = match term {
                Term::Select(select) => self.select(select, named, &query.span)?,
                Term::Nested(query) => self.query_with(query, named)?,
            };
            self.steps.set(self.steps.get() + relation.strands.iter().map(Strand::length).sum::<usize>());
            if self.steps.get() > MOST_STEPS {
                let error = Error::job(format!("the script's queries have more than {MOST_STEPS} steps"));
                return Err(error.remedy("split it into several jobs").at(query.span.clone()));
            }
            terms.push(relation);
        }
        named.truncate(outer);
        self.union(terms).map_err(|error| error.at(query.span.clone()))
    }

    fn union(&self, terms: Vec<Relation>) -> Result<Relation> {
        let mut headings = terms.first().map(|term| term.headings.clone()).unwrap_or_default();
        for term in terms.iter().skip(1) {
            if term.headings.len() != headings.len() {
                let counts = format!("{} and {}", headings.len(), term.headings.len());
                let error = Error::job(format!("the parts of the query have {counts} columns"));
                return Err(error.remedy("give them all the same columns"));
            }
            for (heading, other) in headings.iter_mut().zip(&term.headings) {
                heading.is_processing_time &= other.is_processing_time;
                heading.ty = common_type(&heading.ty, &other.ty).ok_or_else(|| {
                    let types = format!("{} in one part of the query and {} in another", heading.ty, other.ty);
                    Error::job(format!("`{}` is {types}", heading.name)).remedy("CAST one of them")
                })?;
            }
        }
        let mut strands = Vec::new();
        for term in terms {
            let fit =
                |(index, to): (usize, &Heading)| Ok((String::new(), term.column(index).assign(&to.ty, &self.context)?));
            let values = headings.iter().enumerate().map(fit).collect::<Result<_>>()?;
            strands.extend(term.project(values).strands);
        }
        Ok(Relation { headings, strands })
    }

    fn select<'q>(&self, select: &'q Select, named: &mut Named<'q>, span: &Span) -> Result<Relation> {
        let mut relation = match &select.from {
            None => literal::one_row(span, &self.context),
            Some((input, alias)) => {
                let (relation, name) = match input {
                    Input::Table(name, hints) => (self.table(name, hints, named)?, name.parts.last()),
                    Input::Query(query) => (self.query_with(query, named)?, None),
                };
                called(relation, name, alias.as_ref())?
            }
        };
        for join in &select.joins {
            match join {
                Join::Unnest(unnest) => self.unnest(&mut relation, unnest)?,
                Join::Lookup(join) => {
                    let dimension = self.table(&join.table, &join.hints, named)?;
                    let dimension = called(dimension, join.table.parts.last(), join.alias.as_ref())?;
                    self.look_up(&mut relation, dimension, join, select.filter.as_ref())?
                }
            }
        }
        if let Some(filter) = select.filter.as_ref().map(Syntax::whole) {
            relation.filter(&relation.bind(filter, &self.context)?.condition(filter, &self.context)?);
        }
        limit_columns(select.items.len(), span)?;
        let has_aggregate = |item: &Item| matches!(item, Item::Value(syntax, _) if syntax.whole().has_aggregate());
        let is_grouped =
            !select.groupings.is_empty() || select.having.is_some() || select.items.iter().any(has_aggregate);
        let grouper = is_grouped.then(|| Grouper::new(&relation, &select.groupings, span, &self.context));
        let mut grouper = grouper.transpose()?;
        let values = self.values(&select.items, &relation, &mut grouper, span)?;
        if let Some(mut grouper) = grouper {
            let having = select.having.as_ref().map(Syntax::whole);
            let having = having.map(|part| grouper.bind(part)?.condition(part, &self.context)).transpose()?;
            relation = grouper.finish();
            having.iter().for_each(|having| relation.filter(having));
        }
        let relation = relation.project(values);
        Ok(if select.is_distinct { relation.distinct() } else { relation })
    }

    /// What a select list comes to, over `relation` or else over its groups.
    fn values(
        &self,
        items: &[Item],
        relation: &Relation,
        grouper: &mut Option<Grouper<'_>>,
        span: &Span,
    ) -> Result<Vec<(String, Value)>> {
        let mut values = Vec::new();
        for item in items {
            let before = values.len();
            match item {
                Item::Value(syntax, alias) => {
                    let name = alias.as_ref().map(|alias| alias.text.as_str()).or(syntax.name());
                    let value = match grouper {
                        Some(grouper) => grouper.bind(syntax.whole())?,
                        None => relation.bind(syntax.whole(), &self.context)?,
                    };
                    values.push((name.map_or_else(|| format!("EXPR${before}"), String::from), value));
                }
                Item::Star(table) => {
                    let is_wanted = |heading: &Heading| table.as_ref().is_none_or(|table| heading.is_of(&table.text));
                    for (index, heading) in relation.headings.iter().enumerate().filter(|(_, it)| is_wanted(it)) {
                        let key = grouper.as_ref().map(|grouper| grouper.input_column(index));
                        let key = key.transpose().map_err(|error| error.at(span.clone()))?;
                        values.push((heading.name.clone(), key.unwrap_or_else(|| relation.column(index))));
                    }
                    if let Some(row) = table.as_ref().filter(|_| values.len() == before && grouper.is_none()) {
                        values.extend(relation.fields(&row.text, &self.context)?);
                    }
                    limit_columns(values.len(), span)?;
                    if values.len() == before {
                        return Err(no_columns(table.as_ref(), relation, span));
                    }
                }
            }
        }
        Ok(values)
    }

    fn table(&self, name: &Name, hints: &Options, named: &Named<'_>) -> Result<Relation> {
        let inner = named.iter().rfind(|(known, _)| name.parts.len() == 1 && same_name(known, &name.parts[0]));
        let view = match (inner, self.catalogs.object(name)?) {
            (Some((_, view)), _) => view,
            (_, Some(Object::View(view))) => view.as_ref().map_err(Error::clone)?,
            _ => return self.scan(self.declared(name, hints)?),
        };
        match hints.settings.is_empty() {
            true => Ok(view.clone()),
            false => {
                Err(Error::job("a view has no options").remedy("put the hint on its table").at(hints.span.clone()))
            }
        }
    }

    fn unnest(&self, relation: &mut Relation, unnest: &Unnest) -> Result<()> {
        let collection = relation.bind(unnest.collection.whole(), &self.context)?;
        let mut parts = match collection.expr.ty().clone() {
            DataType::Array(element) => match *element {
                DataType::Row(fields) => fields,
                element => vec![("EXPR$0".into(), element)],
            },
            DataType::Map(key, value) => vec![("KEY".into(), *key), ("VALUE".into(), *value)],
            other => {
                let error = Error::job(format!("UNNEST needs an ARRAY or a MAP, and this is {other}"));
                return Err(error.remedy("SPLIT makes an ARRAY of text").at(unnest.collection.span()));
            }
        };
        parts.extend(unnest.counts.then(|| ("ORDINALITY".into(), DataType::Int)));
        let mut parts: Vec<_> = parts.into_iter().map(|(name, ty)| Heading::new(name, ty)).collect();
        if let (Some(alias), [only]) = (&unnest.alias, &mut parts[..]) {
            only.name.clone_from(&alias.name.text);
        }
        apply(unnest.alias.as_ref(), &mut parts)?;
        relation.unnest(&collection, parts, unnest.is_outer, unnest.counts);
        Ok(())
    }
}

pub fn limit_columns(count: usize, span: &Span) -> Result<()> {
    if count <= MOST_COLUMNS {
        return Ok(());
    }
    Err(Error::job(format!("there are more than {MOST_COLUMNS} columns")).remedy("leave some out").at(span.clone()))
}

fn no_columns(table: Option<&Word>, relation: &Relation, span: &Span) -> Error {
    let Some(table) = table else { return Error::job("`*` stands for no column").remedy("add FROM").at(span.clone()) };
    let mut known: Vec<_> = relation.headings.iter().filter_map(|heading| heading.table.as_deref()).collect();
    known.dedup();
    unknown("table", &table.text, &known).at(table.span.clone())
}

/// Under its own name, or else under its alias.
fn called(mut relation: Relation, name: Option<&String>, alias: Option<&Alias>) -> Result<Relation> {
    relation.headings.iter_mut().for_each(|heading| heading.table = name.cloned());
    apply(alias, &mut relation.headings).map(|()| relation)
}

fn apply(alias: Option<&Alias>, headings: &mut [Heading]) -> Result<()> {
    let Some(alias) = alias else { return Ok(()) };
    headings.iter_mut().for_each(|heading| heading.table = Some(alias.name.text.clone()));
    rename(headings, &alias.columns)
}

pub fn rename(headings: &mut [Heading], names: &[Word]) -> Result<()> {
    let (Some(first), Some(last)) = (names.first(), names.last()) else { return Ok(()) };
    if names.len() != headings.len() {
        let error = Error::job(format!("there are {} names for {} columns", names.len(), headings.len()));
        return Err(error.remedy("give each column one").at(first.span.start..last.span.end));
    }
    headings.iter_mut().zip(names).for_each(|(heading, name)| heading.name.clone_from(&name.text));
    Ok(())
}
