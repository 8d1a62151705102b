//! A table as the Kafka Connect schema that Flink CDC puts before a Debezium message. As there, it gives Debezium's
//! types for times and decimals, although the values are text and plain numbers.

use rowtide_core::{Column, DataType, Table};
use serde_json::json;

pub fn of(table: &Table) -> String {
    let fields = table.columns.iter().map(field).collect::<Vec<_>>().join(",");
    let row = |name| format!(r#"{{"type":"struct","fields":[{fields}],"optional":true,"field":"{name}"}}"#);
    format!(r#"{{"type":"struct","fields":[{},{}],"optional":false}}"#, row("before"), row("after"))
}

fn field(column: &Column) -> String {
    let (ty, name) = match column.ty {
        DataType::Boolean => ("boolean", None),
        DataType::TinyInt | DataType::SmallInt => ("int16", None),
        DataType::Int => ("int32", None),
        DataType::BigInt => ("int64", None),
        DataType::Float => ("float", None),
        DataType::Double => ("double", None),
        DataType::Decimal { .. } => ("bytes", Some("org.apache.kafka.connect.data.Decimal")),
        DataType::Date => ("int32", Some("io.debezium.time.Date")),
        DataType::Time(_) => ("int64", Some("io.debezium.time.MicroTime")),
        DataType::Timestamp(..=3) => ("int64", Some("io.debezium.time.Timestamp")),
        DataType::Timestamp(_) => ("int64", Some("io.debezium.time.MicroTimestamp")),
        DataType::TimestampLtz(_) => ("string", Some("io.debezium.time.ZonedTimestamp")),
        DataType::Binary(_) | DataType::VarBinary(_) | DataType::Bytes => ("bytes", Some("io.debezium.data.Bits")),
        _ => ("string", None),
    };
    let parameters = match column.ty {
        DataType::Decimal { precision, scale } => {
            Some(format!(r#""scale":"{scale}","connect.decimal.precision":"{precision}""#))
        }
        DataType::Binary(length) | DataType::VarBinary(length) => Some(format!(r#""length":"{length}""#)),
        DataType::Bytes => Some(format!(r#""length":"{}""#, i32::MAX)),
        _ => None,
    };
    let default = column.default.as_deref().and_then(|text| match &column.ty {
        ty if ty.is_text() => Some(json!(text)),
        ty if ty.is_integer() => text.parse::<i64>().ok().map(|number| json!(number)),
        ty if ty.is_floating() => text.parse::<f64>().ok().map(|number| json!(number)),
        _ => None,
    });
    let members = [
        Some(format!(r#""type":"{ty}","optional":{}"#, column.nullable)),
        name.map(|name| format!(r#""name":"{name}","version":1"#)),
        column.comment.as_ref().map(|comment| format!(r#""doc":{}"#, json!(comment))),
        parameters.map(|parameters| format!(r#""parameters":{{{parameters}}}"#)),
        default.map(|default| format!(r#""default":{default}"#)),
        Some(format!(r#""field":{}"#, json!(column.name))),
    ];
    format!("{{{}}}", members.into_iter().flatten().collect::<Vec<_>>().join(","))
}
