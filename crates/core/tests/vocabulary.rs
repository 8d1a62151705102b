//! Spellings, calendars and folding.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::{ArrayRef, Int32Array};
use rowtide_core::options::java;
use rowtide_core::selector::Selector;
use rowtide_core::spool::BatchSpool;
use rowtide_core::value::Value;
use rowtide_core::{Batch, ChangeKind, Column, DataType, Table, TableId, key, temporal};

#[test]
fn durations() {
    for text in ["30s", "30 s", " 30 SECONDS ", "30000", "30000 ms", "PT30S", "pt0.5m"] {
        assert_eq!(java::duration(text).unwrap(), Duration::from_secs(30), "{text}");
    }
    for text in ["2m", "2 min", "2 minutes", "120000000 µs"] {
        assert_eq!(java::duration(text).unwrap(), Duration::from_secs(120), "{text}");
    }
    assert_eq!(java::duration("P1D").unwrap(), java::duration("24h").unwrap());
    for text in ["", "s", "-1s", "1.5s", "30 parsecs", "99999999999999999999 d"] {
        assert!(java::duration(text).is_err(), "{text}");
    }
}

#[test]
fn time_zones() {
    let minutes =
        |text: &str| java::time_zone(text).map(|zone| zone.to_offset(jiff::Timestamp::UNIX_EPOCH).seconds() / 60).ok();
    for text in [
        "UTC+8",
        "GMT+08:00",
        "utc+08",
        "UT+0800",
        "+08:00",
        "+8",
        "GMT+8:00",
        "+08:00:00",
        "Asia/Shanghai",
        "asia/shanghai",
        "CTT",
        "PRC",
        "Etc/GMT-8",
    ] {
        assert_eq!(minutes(text), Some(480), "{text}");
    }
    for text in ["UTC", "GMT", "Z", "UT", "GMT0", "Etc/UTC", "-00:00"] {
        assert_eq!(minutes(text), Some(0), "{text}");
    }
    assert_eq!(minutes("UTC-03:30"), Some(-210));
    for text in ["", "UTC+", "UTC+19", "+8:0", "+08:60", "+é", "Mars/Olympus"] {
        assert_eq!(minutes(text), None, "{text}");
    }
}

#[test]
fn selectors() {
    for (selector, matched, unmatched) in [
        (r"shop.ord_\.*", "shop.ord_1", "shop2.ord_1"),
        (r"shop.orders", "SHOP.Orders", "shop.orders_old"),
        (r" a.x , b.y, ", "b.y", "a.y"),
        (r"a|b.t", "a.t", "a.u"),
        (r"db.t_[0-9]{1,2}", "db.t_12", "db.t_123"),
        (r"db.a[\.]b", "db.a.b", "db.axb"),
        (r"db.(?!tmp_)\.*", "db.orders", "db.tmp_orders"),
        (r"ignored.db.t", "db.t", "ignored.t"),
    ] {
        let matches = |name: &str| {
            name.split_once('.').is_some_and(|(database, table)| {
                Selector::parse(selector).unwrap().matches(&TableId::new(database, table))
            })
        };
        assert!(matches(matched) && !matches(unmatched), "{selector}");
    }
    for selector in ["", "db.", "db.*", "a.b.c.d", "db.t[", r"db.t\", "db.a)(b"] {
        assert!(Selector::parse(selector).is_err(), "{selector}");
    }
}

#[test]
fn every_date_reads_back_and_agrees_with_the_calendar() {
    let epoch = jiff::civil::date(1970, 1, 1);
    for year in (0..=9999).step_by(7).chain([1900, 2000, 9999]) {
        for (month, day) in (0..=12).flat_map(|month| [0, 1, 28, 29, 30, 31].map(|day| (month, day))) {
            let days = temporal::days(year, month, day);
            assert_eq!(Value::Date(days).to_string(), format!("{year:04}-{month:02}-{day:02}"));
            let real = jiff::civil::Date::new(year as i16, month as i8, day as i8).ok();
            assert_eq!(
                temporal::is_possible(days).then_some(i64::from(days)),
                real.map(|date| date.duration_since(epoch).as_hours() / 24)
            );
        }
    }
}

fn batch(changes: &[(ChangeKind, i32, i32)]) -> Batch {
    let columns = ["key", "value"].map(|name| Column::new(name, DataType::Int, false));
    let array = |pick: fn(&(ChangeKind, i32, i32)) -> i32| {
        Arc::new(Int32Array::from_iter_values(changes.iter().map(pick))) as ArrayRef
    };
    let table = Arc::new(Table::new(TableId::new("db", "t"), columns.into(), vec![0]));
    Batch::new(
        table,
        vec![array(|change| change.1), array(|change| change.2)],
        changes.iter().map(|change| change.0).collect::<Vec<_>>(),
    )
}

#[test]
fn folded_changes_have_the_effect_of_all_of_them() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let before: BTreeMap<i32, i32> = (-5..5).filter(|_| random.bool()).map(|key| (key, 0)).collect();
        let (mut after, mut changes) = (before.clone(), Vec::new());
        for value in 1..30 {
            let key = random.i32(-5..5);
            match after.insert(key, value) {
                None => changes.push(vec![(ChangeKind::Insert, key, value)]),
                Some(old) if random.bool() => {
                    changes.push(vec![(ChangeKind::UpdateBefore, key, old), (ChangeKind::UpdateAfter, key, value)])
                }
                Some(old) => changes.push(vec![(ChangeKind::Delete, key, after.remove(&key).map_or(0, |_| old))]),
            }
        }
        let batches: Vec<_> = changes.chunks(7).map(|changes| batch(&changes.concat())).collect();
        let folded = key::fold(&batches, &[0]).unwrap();
        let number = |(batch, row): (usize, usize), column| {
            batches[batch].cells(column).get(row).to_string().parse::<i32>().unwrap()
        };

        let mut table = before;
        folded.deleted.iter().for_each(|&row| table.retain(|key, _| *key != number(row, 0)));
        assert!(folded.inserted.iter().all(|&row| table.insert(number(row, 0), number(row, 1)).is_none()));
        assert!(folded.updated.iter().all(|&row| table.insert(number(row, 0), number(row, 1)).is_some()));
        assert_eq!(table, after, "seed {seed}");
    }
}

#[test]
fn a_spool_past_its_memory_gives_back_what_it_took() {
    let written = batch(&[(ChangeKind::Delete, 1, 2), (ChangeKind::Insert, 3, 4)]).with_stamps(vec![5, 6], vec![7, 8]);
    let mut spool = BatchSpool::new(&std::env::temp_dir(), 100);
    (0..3).for_each(|_| spool.push(&written).unwrap());
    let read: Vec<_> = spool.read().unwrap().map(Result::unwrap).collect();
    assert_eq!(read.len(), 3);
    for read in read {
        assert_eq!(
            (read.columns(), read.kinds(), read.times(), read.serials()),
            (written.columns(), written.kinds(), written.times(), written.serials())
        );
    }
}

/// Saved state has its keys in this form, which Arrow does not promise to keep.
#[test]
fn keys_keep_their_encoding() {
    use arrow_array::*;
    let columns: Vec<ArrayRef> = vec![
        Arc::new(Int32Array::from(vec![Some(-2)])),
        Arc::new(Int16Array::from(vec![None])),
        Arc::new(BooleanArray::from(vec![true])),
        Arc::new(Float64Array::from(vec![1.5])),
        Arc::new(Decimal128Array::from(vec![3])),
        Arc::new(StringArray::from(vec!["more than eight"])),
        Arc::new(NullArray::new(1)),
        Arc::new(ListArray::from_iter_primitive::<types::Int8Type, _, _>([Some([Some(7)])])),
    ];
    let rows = rowtide_core::key::encode_arrays(columns).unwrap();
    assert_eq!(
        rows.row(0).data().iter().map(|byte| format!("{byte:02x}")).collect::<String>(),
        "017ffffffe000000010101bff80000000000000180000000000000000000000000000003026d6f726520746861ff6e206569676874000702030201870000000000000201"
    );
}
