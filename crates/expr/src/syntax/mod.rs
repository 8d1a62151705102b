//! From text to a tree that knows no types.

mod dialect;
mod forms;
mod part;
mod source;
mod tree;
mod types;

use std::fmt;
use std::sync::Arc;

use rowtide_core::{DataType, Result, Span};
use sqlparser::tokenizer::Token;

use crate::{Dialect, functions};
pub use dialect::FlinkDialect;
pub use forms::{expect, is_word, phrase, word};
pub use part::{Aggregate, Part};
pub use source::{Source, offsets};
pub(crate) use tree::{Form, Name, Node};
pub use types::data_type;

/// An expression that is parsed, and not yet bound. It displays alike for all spellings that differ only in blanks,
/// comments and the case of keywords.
#[derive(Clone)]
pub struct Syntax {
    pub(crate) root: Arc<Node>,
    /// The whole text that the spans count in.
    pub(crate) text: Arc<str>,
    canonical: Arc<str>,
}

impl Syntax {
    pub fn parse(text: &str, _dialect: Dialect) -> Result<Self> {
        let source = Source::new(text)?;
        source.parse(|parser| Ok(source.syntax(&parser.parse_expr()?)))?
    }

    /// The last part of its name, if it is a column or a field of one.
    pub fn name(&self) -> Option<&str> {
        if let Form::Column(parts) = &self.root.form { parts.last().map(|part| part.text.as_str()) } else { None }
    }

    pub fn span(&self) -> Span {
        self.root.span.clone()
    }

    /// Finds the faults that need no table: unknown functions, and wrong numbers of arguments.
    pub fn check(&self, dialect: Dialect) -> Result<()> {
        self.root.walk().try_for_each(|node| match &node.form {
            Form::Call { name, args } => functions::find(name, args.len(), dialect).map(drop),
            Form::Aggregate { name, .. } => Err(functions::misplaced(name, dialect)),
            _ => Ok(()),
        })
    }
}

impl fmt::Display for Syntax {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.canonical)
    }
}

impl fmt::Debug for Syntax {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Syntax").field(&self.canonical).finish()
    }
}

#[derive(Clone, Debug)]
pub enum Item {
    Star,
    Value { syntax: Syntax, alias: Option<(String, Span)> },
}

/// A transform may write its star as `\*`, since YAML cannot start a plain value with a bare one.
pub fn parse_select_list(text: &str, dialect: Dialect) -> Result<Vec<Item>> {
    let source = Source::new(text)?;
    let items = source.parse(|parser| {
        parser.parse_comma_separated(|parser| {
            let escaped = dialect == Dialect::Transform && parser.consume_tokens(&[Token::Backslash, Token::Mul]);
            if escaped || parser.consume_token(&Token::Mul) {
                return Ok(Ok(Item::Star));
            }
            let expr = parser.parse_expr()?;
            let named = forms::word(parser, "AS") || dialect::at_name(parser);
            let alias = named.then(|| parser.parse_identifier()).transpose()?;
            let alias = alias.map(|name| (name.value, offsets(name.span)));
            Ok(source.syntax(&expr).map(|syntax| Item::Value { syntax, alias }))
        })
    })?;
    items.into_iter().collect()
}

/// A type as Flink SQL spells it, such as `ARRAY<DECIMAL(10, 2)>`.
pub fn parse_type(text: &str) -> Result<DataType> {
    Source::new(text)?.parse(data_type)
}
