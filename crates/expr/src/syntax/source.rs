//! A text and its tokens.

use std::collections::HashSet;
use std::fmt::Write;
use std::sync::Arc;

use rowtide_core::{Error, Result, Span};
use sqlparser::ast;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{self, Location, Token, TokenWithSpan, Tokenizer, Whitespace};

use super::{FlinkDialect, Form, Node, Syntax, tree};

const MOST_TOKENS: usize = 500_000;
/// Brackets, calls and CASEs within one another.
const DEEPEST_NESTING: usize = 256;

/// Its tokens all lie on line 1, with a column that counts bytes, so that [`offsets`] needs no text.
pub struct Source {
    text: Arc<str>,
    tokens: Vec<TokenWithSpan>,
}

/// Where a token of a [`Source`], or a name parsed from it, lies in its text.
pub fn offsets(span: tokenizer::Span) -> Span {
    span.start.column.saturating_sub(1) as usize..span.end.column.saturating_sub(1) as usize
}

pub(super) fn located(offsets: Span) -> tokenizer::Span {
    tokenizer::Span::new(Location::new(1, offsets.start as u64 + 1), Location::new(1, offsets.end as u64 + 1))
}

/// The tokens of a text that starts at the offset `base`. An `OPTIONS` hint counts as if it were no comment.
fn tokenize(text: &str, base: usize) -> Result<Vec<TokenWithSpan>> {
    let (mut rest, mut at) = (text.chars(), Location::new(1, 1));
    let mut advance_to = |target: Location| {
        while at < target
            && let Some(next) = rest.next()
        {
            at = if next == '\n' { Location::new(at.line + 1, 1) } else { Location::new(at.line, at.column + 1) };
        }
        base + text.len() - rest.as_str().len()
    };
    let found = Tokenizer::new(&FlinkDialect, text).tokenize_with_location().map_err(|error| {
        Error::job(error.message.to_lowercase())
            .remedy("close every quote and comment; a quote within text is written twice")
            .at(advance_to(error.location)..base + text.len())
    })?;
    let mut tokens = Vec::new();
    for TokenWithSpan { token, span } in found {
        let (start, end) = (advance_to(span.start), advance_to(span.end));
        match token {
            Token::Whitespace(Whitespace::MultiLineComment(comment)) if has_hint(&comment, "STATE_TTL") => {
                let error = Error::job("the hint STATE_TTL is not supported");
                return Err(error.remedy("set `table.exec.state.ttl` for the whole job").at(start..end));
            }
            Token::Whitespace(Whitespace::MultiLineComment(comment)) if has_hint(&comment, "'RETRY-PREDICATE'") => {
                let error = Error::job("trying a lookup again after a miss is not supported");
                return Err(error.remedy("remove the `retry-` options from the hint").at(start..end));
            }
            Token::Whitespace(Whitespace::MultiLineComment(comment)) if has_hint(&comment, "OPTIONS") => {
                tokens.extend(options_hint(tokenize(&comment[1..], start + "/*+".len())?))
            }
            Token::Whitespace(_) => {}
            // It closes two nested types.
            Token::ShiftRight => {
                tokens.extend([start, start + 1].map(|at| TokenWithSpan::new(Token::Gt, located(at..at + 1))))
            }
            token => tokens.push(TokenWithSpan::new(token, located(start..end))),
        }
    }
    Ok(tokens)
}

fn has_hint(comment: &str, name: &str) -> bool {
    comment.starts_with('+') && comment.to_ascii_uppercase().contains(name)
}

/// Other hints only advise Flink's planner.
fn options_hint(hints: Vec<TokenWithSpan>) -> impl Iterator<Item = TokenWithSpan> {
    let (mut depth, mut is_kept) = (0, false);
    hints.into_iter().filter(move |TokenWithSpan { token, .. }| {
        if depth == 0 && *token != Token::LParen {
            is_kept = matches!(token, Token::Word(word) if word.value.eq_ignore_ascii_case("OPTIONS"));
        }
        depth += i32::from(*token == Token::LParen) - i32::from(*token == Token::RParen);
        is_kept
    })
}

impl Source {
    pub fn new(text: &str) -> Result<Self> {
        let tokens = tokenize(text, 0)?;
        if let Some(excess) = tokens.get(MOST_TOKENS) {
            let error = Error::job(format!("the text has more than {MOST_TOKENS} words and signs"));
            return Err(error.remedy("split it into several parts").at(offsets(excess.span)));
        }
        Ok(Self { text: text.into(), tokens })
    }

    /// Runs `parse`, which must read every token. The parser's trees are as deep as their chains of operators are
    /// long, so they should be dropped within `parse`, whose stack has room for that.
    pub fn parse<T>(&self, parse: impl FnOnce(&mut Parser) -> Result<T, ParserError>) -> Result<T> {
        let stack = (1 << 20) + self.tokens.len().min(DEEPEST_NESTING) * (256 << 10) + self.tokens.len() * 1024;
        let parsed = stacker::maybe_grow(stack, stack, || {
            let parser = Parser::new(&FlinkDialect).with_recursion_limit(DEEPEST_NESTING);
            let mut parser = parser.with_tokens_with_locations(self.tokens.clone());
            let parsed = parse(&mut parser)?;
            match parser.peek_token_ref() {
                TokenWithSpan { token: Token::EOF, .. } => Ok(parsed),
                next => parser.expected_ref("an operator or the end", next),
            }
        });
        parsed.map_err(|error| self.explain(error))
    }

    /// `expr` was parsed from this source.
    pub fn syntax(&self, expr: &ast::Expr) -> Result<Syntax> {
        let root = tree::lower(expr, 0)?;
        Ok(Syntax { canonical: self.canonical(&root).into(), root: Arc::new(root), text: self.text.clone() })
    }

    fn tokens_from(&self, offset: usize) -> &[TokenWithSpan] {
        &self.tokens[self.tokens.partition_point(|token| offsets(token.span).start < offset)..]
    }

    fn explain(&self, error: ParserError) -> Error {
        let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error else {
            return tree::too_deep(0..self.text.len());
        };
        let (message, column) = message.rsplit_once(" at Line: 1, Column: ").unwrap_or((&message, ""));
        let token = column.parse::<usize>().ok().and_then(|column| self.tokens_from(column.saturating_sub(1)).first());
        let last = self.tokens.last().map_or(0..self.text.len(), |token| offsets(token.span));
        let span = token.map_or(last, |token| offsets(token.span));
        let found = token.map_or("the end".into(), |_| format!("`{:.60}`", &self.text[span.clone()]));
        let message = match message.strip_prefix("Expected: ").and_then(|rest| rest.split_once(", found: ")) {
            Some((expected, _)) if expected.len() == 1 => format!("expected `{expected}`, found {found}"),
            Some((expected, _)) => format!("expected {expected}, found {found}"),
            None => message.into(),
        };
        let remedy = match token.map(|token| &token.token) {
            _ if message.starts_with("the type") => "declare it as another, such as MAP, BYTES or TIMESTAMP_LTZ",
            _ if self.text[span.clone()].starts_with(['，', '；', '（', '）', '‘', '’', '“', '”']) => {
                "write this sign in its ASCII form"
            }
            None => "complete it",
            Some(Token::DoubleQuotedString(_)) => "put text in single quotes, and names in backticks",
            Some(Token::DoubleEq) => "write `=`",
            Some(Token::Ampersand | Token::Overlap) => "write `AND`",
            Some(Token::DoubleColon) => "write `CAST(value AS type)`",
            Some(Token::Word(_)) => "look for a missing comma or operator; a name that is a keyword goes in backticks",
            Some(_) => "look for a missing value, comma or bracket",
        };
        Error::job(message).remedy(remedy).at(span)
    }

    fn canonical(&self, root: &Node) -> String {
        let names: HashSet<usize> = root
            .walk()
            .flat_map(|node| match &node.form {
                Form::Column(parts) => parts.iter().map(|part| part.span.start).collect(),
                Form::Call { name, args } if name.text == "." => args.iter().skip(1).map(|f| f.span.start).collect(),
                _ => Vec::new(),
            })
            .collect();
        let (mut text, mut previous) = (String::new(), &Token::LParen);
        for TokenWithSpan { token, span } in self.tokens_from(root.span.start) {
            let span = offsets(*span);
            if span.start >= root.span.end {
                break;
            }
            let joined = match (previous, token) {
                (Token::LParen | Token::LBracket | Token::Period, _) => true,
                (_, Token::RParen | Token::LBracket | Token::RBracket | Token::Period | Token::Comma) => true,
                (Token::Word(word), Token::LParen) => !super::dialect::is_reserved(&word.value),
                _ => false,
            };
            text.push_str(if joined { "" } else { " " });
            let _ = match token {
                Token::Word(word) if word.quote_style.is_none() && !names.contains(&span.start) => {
                    write!(text, "{}", word.value.to_uppercase())
                }
                _ => write!(text, "{}", &self.text[span]),
            };
            previous = token;
        }
        text
    }
}
