//! The parts of an expression, for a planner that takes it apart: into groups and aggregates, or keys and conditions.

use std::fmt::{self, Write};
use std::sync::Arc;

use rowtide_core::Span;

use super::{Form, Node, Syntax};
use crate::Scope;
use crate::expr::Place;

/// It displays as it is written.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub(crate) node: &'a Node,
    pub(crate) text: &'a Arc<str>,
}

/// A call of an aggregate function. `COUNT(*)` has no arguments.
pub struct Aggregate<'a> {
    pub name: &'a str,
    pub args: Vec<Part<'a>>,
    pub is_distinct: bool,
    pub filter: Option<Part<'a>>,
}

impl Syntax {
    pub fn whole(&self) -> Part<'_> {
        Part { node: &self.root, text: &self.text }
    }
}

impl<'a> Part<'a> {
    fn below(self, nodes: &'a [Node]) -> Vec<Self> {
        nodes.iter().map(|node| Self { node, ..self }).collect()
    }

    pub fn span(self) -> Span {
        self.node.span.clone()
    }

    /// The arguments, if it is this function or operator.
    pub fn call_of(self, function: &str) -> Option<Vec<Self>> {
        let Form::Call { name, args } = &self.node.form else { return None };
        name.text.eq_ignore_ascii_case(function).then(|| self.below(args))
    }

    /// The conditions that it joins with AND.
    pub fn conjuncts(self) -> Vec<Self> {
        let (mut waiting, mut found) = (vec![self], Vec::new());
        while let Some(part) = waiting.pop() {
            match part.call_of("AND") {
                Some(terms) => waiting.extend(terms.into_iter().rev()),
                None => found.push(part),
            }
        }
        found
    }

    pub fn as_text(self) -> Option<&'a str> {
        if let Form::Text(text) = &self.node.form { Some(text) } else { None }
    }

    pub fn as_aggregate(self) -> Option<Aggregate<'a>> {
        let Form::Aggregate { name, args, is_distinct, has_filter } = &self.node.form else { return None };
        let mut args = self.below(args);
        let filter = has_filter.then(|| args.pop()).flatten();
        Some(Aggregate { name: &name.text, args, is_distinct: *is_distinct, filter })
    }

    pub fn has_aggregate(self) -> bool {
        self.node.walk().any(|node| matches!(node.form, Form::Aggregate { .. }))
    }

    /// How many names, literals and operations it has, counted up to `most`.
    pub fn size(self, most: usize) -> usize {
        self.node.walk().take(most).count()
    }

    /// The same for parts that compute the same from the same columns, however those are named.
    pub fn shape(self, scope: &mut dyn Scope) -> String {
        let mut shape = String::new();
        for node in self.node.walk() {
            let _ = match &node.form {
                Form::Null => write!(shape, "NULL "),
                Form::Boolean(flag) => write!(shape, "{flag} "),
                Form::Number(digits) => write!(shape, "{digits} "),
                Form::Text(text) => write!(shape, "'{}'{text} ", text.len()),
                Form::Hex(digits) => write!(shape, "x{digits} "),
                Form::Type(ty) => write!(shape, "<{ty}> "),
                Form::Column(parts) => {
                    let (column, named) = crate::bind::resolve(scope, parts);
                    let start = column.map_or(parts[named - 1].text.clone(), |(index, ..)| format!("#{index}"));
                    let fields = parts[named..].iter().map(|field| format!(".`{}`", field.text));
                    write!(shape, "{start}{} ", fields.collect::<String>())
                }
                Form::Call { name, args } => write!(shape, "{}/{} ", name.text.to_uppercase(), args.len()),
                Form::Aggregate { name, args, is_distinct, has_filter } => {
                    write!(shape, "{}/{}/{is_distinct}/{has_filter} ", name.text.to_uppercase(), args.len())
                }
            };
        }
        shape
    }
}

impl fmt::Display for Part<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Place { text: self.text.clone(), span: self.span() }.fmt(f)
    }
}
