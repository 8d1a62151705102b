//! From syntax to the typed tree.

use std::sync::Arc;

use rowtide_core::value::{Shape, Value};
use rowtide_core::{DataType, Error, Fault, Result, Span};

use crate::expr::{Op, Place, Volatility};
use crate::kernel::{Call, fail, size};
use crate::syntax::{Form, Name, Node};
use crate::{Context, Dialect, Expr, Part, Syntax, decimal, functions, typing};

const MOST_STEPS: usize = 2_000_000;
const MOST_GROWTH: usize = 4096;

/// The columns that an expression may use.
pub trait Scope {
    /// The index, type and nullability of the input that has this name, or the error to show.
    fn column(&mut self, name: &str) -> Result<(usize, DataType, bool)>;

    /// The same for `table.name`, or nothing if `table` is not the name of a table.
    fn column_of(&mut self, _table: &str, _name: &str) -> Option<Result<(usize, DataType, bool)>> {
        None
    }

    /// What takes the place of a part that is computed beforehand, such as an aggregate.
    fn stand_in(&mut self, _part: Part<'_>) -> Option<Result<Expr>> {
        None
    }
}

/// The column that a dotted name starts with, and how many of its parts name that. The others are fields.
pub(crate) fn resolve(scope: &mut dyn Scope, parts: &[Name]) -> (Result<(usize, DataType, bool)>, usize) {
    let qualified = |scope: &mut dyn Scope, table: usize| {
        Some((scope.column_of(&parts.get(table)?.text, &parts.get(table + 1)?.text)?, table + 2))
    };
    qualified(scope, 0).unwrap_or_else(|| match scope.column(&parts[0].text) {
        // A database, and a catalog, may stand before the table.
        Err(error) => qualified(scope, 1).or_else(|| qualified(scope, 2)).unwrap_or((Err(error), 1)),
        found => (found, 1),
    })
}

impl Expr {
    pub fn bind(syntax: &Syntax, scope: &mut dyn Scope, context: &Context) -> Result<Self> {
        Self::bind_part(syntax.whole(), scope, context)
    }

    pub fn bind_part(part: Part<'_>, scope: &mut dyn Scope, context: &Context) -> Result<Self> {
        let bound = Binder { scope, context, text: part.text }.bind(part.node);
        let bound = bound.and_then(|expr| expr.doomed().map_or(Ok(expr), Err));
        // Flink CDC gives no length to a column of text that it computes.
        let unbounded =
            |expr: &Expr| context.dialect == Dialect::Transform && expr.ty().is_text() && expr.as_input().is_none();
        let bound =
            bound.map(|expr| if unbounded(&expr) { expr.with(|typed| typed.ty = DataType::String) } else { expr });
        bound.map_err(|error| Error { fault: Fault::Job, span: error.span.or(Some(part.span())), ..error })
    }

    pub fn input(index: usize, ty: DataType) -> Self {
        Self::new(Op::Input(index), Vec::new(), ty, true, Place::default())
    }

    pub fn null_of(ty: DataType) -> Self {
        Self::null(ty, Place::default())
    }

    /// A formula in `x`, which is the only input.
    pub fn of(formula: &str, x: DataType, context: &Context) -> Result<Self> {
        struct Only(DataType);
        impl Scope for Only {
            fn column(&mut self, _: &str) -> Result<(usize, DataType, bool)> {
                Ok((0, self.0.clone(), true))
            }
        }
        Self::bind(&Syntax::parse(formula, context.dialect)?, &mut Only(x), context)
    }

    /// As a value of another type. One that does not fit is an error.
    pub fn assign(&self, to: &DataType, context: &Context) -> Result<Self> {
        crate::cast::implicit(self, to, context).map(Self::folded)
    }

    /// A field of a ROW.
    pub fn field(&self, name: &str, context: &Context) -> Result<Self> {
        let args = vec![self.clone(), Self::literal(Value::Text(name), DataType::String, Place::default())?];
        let (function, name) = functions::find(&Name { text: ".".into(), span: 0..0 }, args.len(), context.dialect)?;
        (function.bind)(Call { name, signature: function.signature, args, context, place: Place::default() })
    }

    /// As the value of a column that is NOT NULL.
    pub fn required(&self, column: &str, context: &Context) -> Result<Self> {
        let call = Call { name: "", signature: "", args: vec![self.clone()], context, place: Place::default() };
        let message = format!("the column `{column}` is NOT NULL, but its value is NULL");
        call.returns(self.ty().clone())
            .seeing_nulls(false)
            .shortcut(|frame| Some(frame.args[0].array.clone()).filter(|array| array.logical_null_count() == 0))
            .rows(move |row, out| match row.cell(0).shape() {
                Shape::Flat(Value::Null) => {
                    Err(fail(&message, "give it a value with COALESCE, or filter such rows out"))
                }
                _ => out.copy(row.cell(0)),
            })
    }

    /// Computes it now if it is the same for all rows. One that fails stays as it is, since no row may reach it, and
    /// so does one that would take far more memory than its text.
    pub(crate) fn folded(self) -> Self {
        let given = || {
            self.0
                .args
                .iter()
                .map(|arg| if let Op::Constant(array) = &arg.0.op { size(array) } else { 0 })
                .sum::<usize>()
        };
        match self.is_foldable().then(|| self.evaluate(&[], 1)) {
            Some(Ok(array)) if size(&array) <= given() + MOST_GROWTH => {
                Self::constant(array, self.ty().clone(), self.0.place.clone()).with(|folded| {
                    folded.nullable |= self.nullable();
                    folded.function = self.0.function;
                    // OVERLAPS and CASE take rows apart again.
                    folded.args = if self.0.function == "ROW" { self.0.args.clone() } else { Vec::new() };
                })
            }
            _ => self,
        }
    }

    fn is_foldable(&self) -> bool {
        !matches!(self.0.op, Op::Input(_) | Op::Constant(_) | Op::Kernel(_, Volatility::Clock | Volatility::Random))
            && self.0.args.iter().all(|arg| arg.as_constant().is_some())
    }

    /// The error of a constant that every row has to compute.
    fn doomed(&self) -> Option<Error> {
        if self.is_foldable() {
            return self.evaluate(&[], 1).err().map(|failure| failure.error);
        }
        let always = if matches!(self.0.op, Op::Kernel(..)) { usize::MAX } else { 1 };
        self.0.args.iter().take(always).find_map(|arg| crate::deeper(|| arg.doomed()))
    }
}

struct Binder<'a> {
    scope: &'a mut dyn Scope,
    context: &'a Context,
    text: &'a Arc<str>,
}

impl Binder<'_> {
    fn place(&self, span: Span) -> Place {
        Place { text: self.text.clone(), span }
    }

    fn bind(&mut self, node: &Node) -> Result<Expr> {
        let place = self.place(node.span.clone());
        if let Some(stand_in) = self.scope.stand_in(Part { node, text: self.text }) {
            return stand_in;
        }
        match &node.form {
            Form::Aggregate { name, .. } => Err(functions::misplaced(name, self.context.dialect)),
            Form::Null => Ok(Expr::null(DataType::Null, place)),
            Form::Type(ty) => Ok(Expr::null(ty.clone(), place)),
            Form::Boolean(flag) => Expr::literal(Value::Boolean(*flag), DataType::Boolean, place),
            Form::Text(text) => Expr::literal(Value::Text(text), DataType::Char(text.chars().count() as u32), place),
            Form::Number(digits) => number(digits, place),
            Form::Hex(digits) => hex(digits, place),
            Form::Column(parts) => self.column(parts),
            Form::Call { name, args } => {
                functions::find(name, args.len(), self.context.dialect)?;
                let args = args.iter().map(|arg| crate::deeper(|| self.bind(arg))).collect::<Result<_>>()?;
                self.call(name, args, place)
            }
        }
    }

    fn call(&self, name: &Name, args: Vec<Expr>, place: Place) -> Result<Expr> {
        let (function, name) = functions::find(name, args.len(), self.context.dialect)?;
        let span = place.span.clone();
        let call = Call { name, signature: function.signature, args, context: self.context, place };
        let bound =
            (function.bind)(call).map_err(|error| Error { span: error.span.or(Some(span.clone())), ..error })?;
        if bound.0.steps > MOST_STEPS || typing::depth(bound.ty()) > typing::DEEPEST_TYPE {
            return Err(Error::job("the expression is too complex").remedy("nest its parts less deeply").at(span));
        }
        Ok(bound)
    }

    fn column(&mut self, parts: &[Name]) -> Result<Expr> {
        let (column, named) = resolve(self.scope, parts);
        let (named, fields) = parts.split_at(named);
        let (start, last) = (parts[0].span.start, &named[named.len() - 1]);
        let place = self.place(start..last.span.end);
        let mut expr = match column {
            Ok((index, ty, nullable)) => Expr::new(Op::Input(index), Vec::new(), ty, nullable, place),
            Err(_) if last.text.eq_ignore_ascii_case("PI") => self.call(last, Vec::new(), place)?,
            Err(_) if last.text.eq_ignore_ascii_case("UNKNOWN") => Expr::null(DataType::Boolean, place),
            Err(error) => return Err(error.at(last.span.clone())),
        };
        for field in fields {
            let name = Expr::literal(Value::Text(&field.text), DataType::String, self.place(field.span.clone()))?;
            let dot = Name { text: ".".into(), span: field.span.clone() };
            expr = self.call(&dot, vec![expr, name], self.place(start..field.span.end))?;
        }
        Ok(expr)
    }
}

pub fn number(digits: &str, place: Place) -> Result<Expr> {
    let exact = || {
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let scale = u8::try_from(fraction.len()).ok()?;
        let precision = (whole.trim_start_matches(['-', '0']).len() + fraction.len()).max(1);
        // Flink counts the zero of `0.5`.
        let precision = precision + usize::from(precision == fraction.len() && precision < 38 && whole.ends_with('0'));
        let ty = DataType::Decimal { precision: u8::try_from(precision).ok().filter(|&digits| digits <= 38)?, scale };
        Some((Value::Decimal { unscaled: decimal::parse(digits, scale)??, scale }, ty))
    };
    let typed = match digits.trim_end_matches('.').parse::<i64>() {
        Ok(number) if i32::try_from(number).is_ok() => Some((Value::Int(number), DataType::Int)),
        Ok(number) => Some((Value::Int(number), DataType::BigInt)),
        Err(_) if digits.contains(['e', 'E']) => {
            digits.parse().ok().filter(|n: &f64| n.is_finite()).map(|n| (Value::Double(n), DataType::Double))
        }
        Err(_) => exact(),
    };
    let (value, ty) = typed.ok_or_else(|| {
        Error::job(format!("the number `{place}` is out of range"))
            .remedy("keep within 38 digits, or write an approximate number such as `1.5E40`")
            .at(place.span.clone())
    })?;
    Expr::literal(value, ty, place)
}

fn hex(digits: &str, place: Place) -> Result<Expr> {
    let byte = |at: usize| u8::from_str_radix(digits.get(at..at + 2).filter(|pair| !pair.starts_with('+'))?, 16).ok();
    let bytes = (0..digits.len()).step_by(2).map(byte).collect::<Option<Vec<_>>>().ok_or_else(|| {
        Error::job(format!("`{place}` is not a binary literal"))
            .remedy("write two hexadecimal digits for each byte")
            .at(place.span.clone())
    })?;
    Expr::literal(Value::Bytes(&bytes), DataType::Binary(bytes.len() as u32), place)
}
