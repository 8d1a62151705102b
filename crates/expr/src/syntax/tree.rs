//! The small tree that the parser's is boiled down to.

use rowtide_core::{DataType, Error, Result, Span};
use sqlparser::ast::{self, BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Spanned, Value};

use super::{offsets, parse_type};
use crate::functions::is_aggregate;

/// The name under which the dialect keeps a value in brackets, so that its span has them too.
pub(super) const BRACKETS: &str = "()";
/// Operators applied to the results of operators. A chain of `AND`s, of `OR`s or of `||`s counts once.
pub(super) const DEEPEST: usize = 1200;

pub(crate) struct Node {
    pub form: Form,
    pub span: Span,
}

pub(crate) struct Name {
    pub text: String,
    pub span: Span,
}

pub(crate) enum Form {
    Null,
    Boolean(bool),
    Number(String),
    Text(String),
    Hex(String),
    Type(DataType),
    /// A column, perhaps after its table, and perhaps before fields.
    Column(Vec<Name>),
    Call {
        name: Name,
        args: Vec<Node>,
    },
    Aggregate {
        name: Name,
        /// The last one is the condition of its FILTER, if it has that.
        args: Vec<Node>,
        is_distinct: bool,
        has_filter: bool,
    },
}

impl Node {
    /// This node and all below it, from left to right.
    pub fn walk(&self) -> impl Iterator<Item = &Node> {
        let mut waiting = vec![self];
        std::iter::from_fn(move || {
            let node = waiting.pop()?;
            if let Form::Call { args, .. } | Form::Aggregate { args, .. } = &node.form {
                waiting.extend(args.iter().rev());
            }
            Some(node)
        })
    }
}

pub(super) fn too_deep(span: Span) -> Error {
    Error::job("the expression is nested too deeply")
        .remedy(format!("keep within 250 levels of brackets, and {DEEPEST} operators applied one after another"))
        .at(span)
}

pub(super) fn first_operand(expr: &Expr) -> Option<&Expr> {
    match expr {
        Expr::Function(function) => arguments(function)?.next()?,
        _ => None,
    }
}

/// Nothing for a call with clauses that only aggregates have, and nothing in place of `*` or a named argument.
fn arguments(function: &ast::Function) -> Option<impl Iterator<Item = Option<&Expr>>> {
    let FunctionArguments::List(list) = &function.args else { return None };
    let plain = list.duplicate_treatment.is_none()
        && list.clauses.is_empty()
        && function.within_group.is_empty()
        && function.filter.is_none()
        && function.null_treatment.is_none()
        && function.over.is_none();
    plain.then_some(list.args.iter().map(unnamed))
}

/// An aggregate's arguments, and whether they are DISTINCT. Nothing for a call with other clauses than FILTER.
fn aggregated(function: &ast::Function) -> Option<(Vec<&Expr>, bool)> {
    let FunctionArguments::List(list) = &function.args else { return None };
    let is_plain = list.clauses.is_empty()
        && function.within_group.is_empty()
        && function.null_treatment.is_none()
        && function.over.is_none();
    let is_distinct = list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct);
    let args = match &list.args[..] {
        [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] => (!is_distinct).then(Vec::new),
        args => args.iter().map(unnamed).collect(),
    };
    args.filter(|_| is_plain).map(|args| (args, is_distinct))
}

fn unnamed(arg: &FunctionArg) -> Option<&Expr> {
    if let FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) = arg { Some(expr) } else { None }
}

pub(super) fn extent(expr: &Expr) -> Span {
    let edge = |mut expr: &Expr, first: bool| {
        while let Expr::BinaryOp { left, right, .. } = expr {
            expr = if first { left } else { right };
        }
        offsets(if let Expr::Function(function) = expr { function.name.span() } else { expr.span() })
    };
    edge(expr, true).start..edge(expr, false).end
}

/// The two sides, or all the terms of a chain of `AND`s, of `OR`s or of `||`s.
fn operands<'a>(mut first: &'a Expr, op: &BinaryOperator, last: &'a Expr) -> impl Iterator<Item = &'a Expr> {
    let chains = matches!(op, BinaryOperator::And | BinaryOperator::Or | BinaryOperator::StringConcat);
    let mut rest = vec![last];
    while let Expr::BinaryOp { left, op: inner, right } = first
        && chains
        && inner == op
    {
        first = left;
        rest.push(right);
    }
    std::iter::once(first).chain(rest.into_iter().rev())
}

pub(super) fn lower(expr: &Expr, depth: usize) -> Result<Node> {
    if depth > DEEPEST {
        return Err(too_deep(extent(expr)));
    }
    let below = |expr| crate::deeper(|| lower(expr, depth + 1));
    if let Expr::BinaryOp { left, op, right } = expr {
        let args = operands(left, op, right).map(below).collect::<Result<Vec<_>>>()?;
        // `extent` would walk the whole chain again at each of its links.
        let span = args[0].span.start..args[args.len() - 1].span.end;
        return Ok(Node { form: Form::Call { name: Name { text: op.to_string(), span: span.clone() }, args }, span });
    }
    let span = extent(expr);
    let unsupported = |what: &str| {
        Error::job(format!("{what} is not supported"))
            .remedy("compute the value from the columns of one row")
            .at(span.clone())
    };
    let name = |ident: &ast::Ident| Name { text: ident.value.clone(), span: offsets(ident.span) };
    let form = match expr {
        Expr::Identifier(ident) => Form::Column(vec![name(ident)]),
        Expr::CompoundIdentifier(parts) => Form::Column(parts.iter().map(name).collect()),
        Expr::Value(literal) => match &literal.value {
            Value::Null => Form::Null,
            Value::Boolean(flag) => Form::Boolean(*flag),
            Value::Number(digits, _) => Form::Number(digits.clone()),
            Value::SingleQuotedString(text) => Form::Text(text.clone()),
            Value::HexStringLiteral(digits) => Form::Hex(digits.clone()),
            Value::Placeholder(ty) => Form::Type(parse_type(ty)?),
            _ => return Err(unsupported("this literal")),
        },
        Expr::Function(function) => {
            let ident =
                function.name.0.first().and_then(|part| part.as_ident()).ok_or_else(|| unsupported("this call"))?;
            let aggregate = || match &function.over {
                Some(_) => unsupported(&format!("`{}` with OVER", ident.value)),
                None if is_aggregate(&ident.value) => unsupported(&format!("this form of `{}`", ident.value)),
                None => unsupported(&format!("`{}` as an aggregate or with named arguments", ident.value)),
            };
            if is_aggregate(&ident.value) {
                let (args, is_distinct) = aggregated(function).ok_or_else(aggregate)?;
                let args = args.into_iter().chain(function.filter.as_deref()).map(below).collect::<Result<_>>()?;
                let (name, has_filter) = (name(ident), function.filter.is_some());
                return Ok(Node { form: Form::Aggregate { name, args, is_distinct, has_filter }, span });
            }
            let args = arguments(function).ok_or_else(aggregate)?.map(|arg| below(arg.ok_or_else(aggregate)?));
            let mut args = args.collect::<Result<Vec<_>>>()?;
            let start = span.start + usize::from(ident.quote_style.is_some());
            let is_word = ident.value.chars().all(|c| c.is_alphanumeric() || "_$.".contains(c));
            let named = if is_word { start..span.end.min(start + ident.value.len()) } else { span.clone() };
            match ident.value.as_str() {
                BRACKETS if args.len() == 1 => args.remove(0).form,
                _ => Form::Call { name: Name { text: ident.value.clone(), span: named }, args },
            }
        }
        Expr::Subquery(_) | Expr::Exists { .. } | Expr::In { .. } => return Err(unsupported("a subquery")),
        _ => return Err(unsupported("this kind of expression")),
    };
    Ok(Node { form, span })
}
