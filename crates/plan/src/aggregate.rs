//! GROUP BY, and the aggregate functions with Flink's types.

use rowtide_core::{DataType, Error, Result};

/// Its input starts with the keys. Its output has the keys, perhaps the number of the set, and the calls' results.
#[derive(Clone, Debug)]
pub struct Aggregation {
    pub keys: Vec<DataType>,
    /// For each grouping set, whether it has each key. Those that it lacks are NULL.
    pub sets: Vec<Vec<bool>>,
    pub calls: Vec<Call>,
    /// Its input has updates or deletes.
    pub retracts: bool,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub function: Function,
    /// Columns of the input, with their types.
    pub args: Vec<(usize, DataType)>,
    pub is_distinct: bool,
    pub filter: Option<usize>,
    /// As it is written, for messages.
    pub text: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Function {
    Count,
    Sum,
    Avg,
    Variance {
        of_sample: bool,
        as_root: bool,
    },
    Min,
    Max,
    First,
    Last,
    /// All arguments of the last row, NULL or not.
    LastRow,
    /// With its separator.
    List(String),
}

impl Aggregation {
    /// A group of all rows needs some key too.
    pub fn numbers_sets(&self) -> bool {
        self.sets.len() > 1 || self.keys.is_empty()
    }

    /// The columns at the start of the output, which tell the groups apart.
    pub fn group_types(&self) -> Vec<DataType> {
        self.keys.iter().cloned().chain(self.numbers_sets().then_some(DataType::Int)).collect()
    }

    pub fn output_types(&self) -> Vec<DataType> {
        let results = |call: &Call| match call.function {
            Function::LastRow => call.args.iter().map(|(_, ty)| ty.clone()).collect(),
            _ => vec![call.ty()],
        };
        self.group_types().into_iter().chain(self.calls.iter().flat_map(results)).collect()
    }
}

impl Function {
    pub fn named(name: &str) -> Result<Self> {
        let variance = |of_sample, as_root| Self::Variance { of_sample, as_root };
        Ok(match name.to_uppercase().as_str() {
            "COUNT" => Self::Count,
            "SUM" => Self::Sum,
            "AVG" => Self::Avg,
            "VAR_POP" => variance(false, false),
            "VAR_SAMP" | "VARIANCE" => variance(true, false),
            "STDDEV_POP" => variance(false, true),
            "STDDEV_SAMP" | "STDDEV" => variance(true, true),
            "MIN" => Self::Min,
            "MAX" => Self::Max,
            "FIRST_VALUE" => Self::First,
            "LAST_VALUE" => Self::Last,
            "LISTAGG" => Self::List(",".into()),
            other => {
                let known = "supported: COUNT, SUM, AVG, MIN, MAX, FIRST_VALUE, LAST_VALUE, LISTAGG and the variances";
                return Err(Error::job(format!("the aggregate `{other}` is not supported")).remedy(known));
            }
        })
    }
}

impl Call {
    pub fn check(&self) -> Result<()> {
        let wanted = match (&self.function, &self.args[..]) {
            (Function::Count, [] | [_]) | (Function::First | Function::Last, [_]) | (Function::LastRow, _) => None,
            (Function::Count, _) => (!self.is_distinct).then_some("one value, or DISTINCT and several"),
            (Function::Sum | Function::Avg | Function::Variance { .. }, [(_, ty)]) => {
                (!ty.is_numeric()).then_some("a number")
            }
            (Function::Min | Function::Max, [(_, ty)]) => ty.is_nested().then_some("a value that has an order"),
            (Function::List(_), [(_, ty)]) => (!ty.is_text()).then_some("text"),
            _ => Some("one value"),
        };
        let Some(wanted) = wanted else { return Ok(()) };
        let given: Vec<_> = self.args.iter().map(|(_, ty)| ty.to_string()).collect();
        let given = if given.is_empty() { "none".into() } else { given.join(", ") };
        let remedy = if self.args.len() == 1 { "CAST it" } else { "correct its arguments" };
        Err(Error::job(format!("`{}` needs {wanted}, and gets {given}", self.text)).remedy(remedy))
    }

    /// The type of its first result.
    pub fn ty(&self) -> DataType {
        let decimal = |scale| DataType::Decimal { precision: 38, scale };
        match (&self.function, self.args.first().map_or(&DataType::Null, |(_, ty)| ty)) {
            (Function::Count, _) => DataType::BigInt,
            (Function::Sum, DataType::Decimal { scale, .. }) => decimal(*scale),
            (Function::Avg | Function::Variance { .. }, DataType::Decimal { scale, .. }) => decimal((*scale).max(6)),
            (Function::List(_), _) => DataType::String,
            (_, ty) => ty.clone(),
        }
    }
}
