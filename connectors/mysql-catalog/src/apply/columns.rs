//! The column list after an ALTER, worked out in the server's own two passes.
//!
//! The first pass goes over the old columns, and drops, redefines or renames each by its old name. The second
//! takes the ADD clauses and those with FIRST or AFTER in the order written, and knows only the new names.

use rowtide_core::mysql::{Collation, MySqlType};

use super::table::INNODB;
use super::types;
use crate::charset::Collations;
use crate::ddl::{Adjustment, Changes, ColumnSpec, DefaultSpec, Generated, Place, Target};
use crate::{ColumnChanges, ColumnDef, Known, TableDef};
use rowtide_core::table::same_name;

/// What decides the character sets of one statement's columns.
pub(super) struct ColumnCharsets<'a> {
    pub collations: Collations<'a>,
    pub of_table: &'a Collation,
    /// The target of CONVERT TO, which overrides even what a column of the same statement says.
    pub converted: Option<&'a Collation>,
}

/// Where each column of the new table came from.
pub(super) struct Lineage(Vec<Descent>);

pub(super) struct Descent {
    /// `None` for a column that the statement added.
    pub old_name: Option<String>,
    pub name: String,
    /// The name that indexes know it by.
    indexed_as: String,
    is_redefined: bool,
    rounds: bool,
}

impl Lineage {
    /// The column that takes this old one's place in indexes. One that is dropped and added again does.
    pub fn heir(&self, old_name: &str) -> Option<&Descent> {
        let inherits = |descent: &&Descent| same_name(&descent.indexed_as, old_name);
        self.0.iter().find(inherits)
    }

    pub fn changes(&self) -> ColumnChanges {
        let pairs = self.0.iter().filter_map(|descent| Some((descent.old_name.clone()?, descent.name.clone())));
        let names =
            |pick: fn(&&Descent) -> bool| self.0.iter().filter(pick).map(|descent| descent.name.clone()).collect();
        ColumnChanges {
            renamed: pairs.filter(|(old, new)| old != new).collect(),
            added: names(|descent| descent.old_name.is_none()),
            redefined: names(|descent| descent.is_redefined),
            rounded: names(|descent| descent.is_redefined && descent.rounds),
        }
    }
}

struct Slot<'a> {
    column: ColumnDef,
    origin: Option<&'a ColumnDef>,
    spec: Option<&'a ColumnSpec>,
}

pub(super) fn alter(old: &TableDef, changes: &Changes, charsets: &ColumnCharsets) -> Known<(Vec<ColumnDef>, Lineage)> {
    let renamed = changes.renamed_columns.iter().map(|(target, _)| target);
    for target in changes.dropped_columns.iter().chain(renamed) {
        if !target.if_exists && old.column(&target.name).is_none() {
            return Err(no_such_column(&target.name));
        }
    }
    let specs = specs_in_force(old, changes);
    let mut slots = revise_old_columns(old, changes, &specs, charsets)?;
    for spec in specs {
        add_or_move(&mut slots, spec, charsets)?;
    }
    if has_generated_primary_key(old, changes) && charsets.collations.server.is_mysql_since((8, 0, 30)) {
        // Whatever a new column asks for, this one stays in front.
        slots.sort_by_key(|slot| {
            !(slot.origin == old.columns.first() && slot.spec.is_none_or(|spec| spec.place.is_none()))
        });
    }
    promote_first_timestamp(&mut slots);
    adjust(&mut slots, changes)?;

    let (mut columns, mut lineage) = (Vec::<ColumnDef>::new(), Vec::new());
    for Slot { mut column, origin, spec } in slots {
        if columns.iter().any(|earlier| same_name(&earlier.name, &column.name)) {
            return Err(format!("it would have two columns named `{}`", column.name));
        }
        column.nullable &= !changes.period_columns.iter().any(|name| same_name(name, &column.name));
        let replaced = origin.map(|old| &old.name).or_else(|| spec?.replaces.as_ref());
        lineage.push(Descent {
            indexed_as: replaced.unwrap_or(&column.name).clone(),
            old_name: origin.map(|old| old.name.clone()),
            name: column.name.clone(),
            is_redefined: origin.is_some() && spec.is_some(),
            rounds: spec.is_some_and(|spec| spec.attributes.rounds),
        });
        columns.push(column);
    }
    Ok((columns, Lineage(lineage)))
}

/// MariaDB tests IF EXISTS and IF NOT EXISTS against the table as it was before the statement. An ADD also gives way
/// to any earlier clause that defines its name, even one that is itself left out.
fn specs_in_force<'a>(old: &TableDef, changes: &'a Changes) -> Vec<&'a ColumnSpec> {
    let condition_holds = |spec: &ColumnSpec, earlier: &[ColumnSpec]| match &spec.replaces {
        Some(old_name) => old.column(old_name).is_some(),
        None => old.column(&spec.name).is_none() && !earlier.iter().any(|other| same_name(&other.name, &spec.name)),
    };
    let specs = changes.columns.iter().enumerate();
    specs
        .filter(|&(at, spec)| !spec.conditional || condition_holds(spec, &changes.columns[..at]))
        .map(|(_, spec)| spec)
        .collect()
}

fn revise_old_columns<'a>(
    old: &'a TableDef,
    changes: &Changes,
    specs: &[&'a ColumnSpec],
    charsets: &ColumnCharsets,
) -> Known<Vec<Slot<'a>>> {
    let mut slots = Vec::new();
    for origin in &old.columns {
        let is_this = |name: &str| same_name(name, &origin.name);
        if changes.dropped_columns.iter().any(|target| is_this(&target.name)) {
            continue;
        }
        let spec = specs.iter().copied().find(|spec| spec.replaces.as_deref().is_some_and(is_this));
        let mut column = spec.map_or_else(|| Ok(origin.clone()), |spec| define(spec, Some(origin), charsets))?;
        if spec.is_none() {
            if let Some((_, name)) = changes.renamed_columns.iter().find(|(target, _)| is_this(&target.name)) {
                column.name.clone_from(name);
            }
            if let Some(collation) = charsets.converted {
                column.ty = types::convert(&column.ty, collation, charsets.collations.server)?;
            }
        }
        slots.push(Slot { column, origin: Some(origin), spec });
    }
    Ok(slots)
}

fn add_or_move<'a>(slots: &mut Vec<Slot<'a>>, spec: &'a ColumnSpec, charsets: &ColumnCharsets) -> Known<()> {
    let slot = match slots.iter().position(|slot| slot.spec.is_some_and(|own| std::ptr::eq(own, spec))) {
        Some(_) if spec.place.is_none() => return Ok(()),
        Some(position) => slots.remove(position),
        None => {
            // MariaDB can redefine a column that the same statement added.
            if let Some(old_name) = &spec.replaces {
                let added = position(slots, &spec.name).ok().filter(|&position| slots[position].origin.is_none());
                slots.remove(added.ok_or_else(|| no_such_column(old_name))?);
            }
            Slot { column: define(spec, None, charsets)?, origin: None, spec: Some(spec) }
        }
    };
    let place = match &spec.place {
        None => slots.len(),
        Some(Place::First) => 0,
        Some(Place::After(name)) => position(slots, name)? + 1,
    };
    slots.insert(place, slot);
    Ok(())
}

/// MySQL knows its generated invisible primary key by its shape alone.
fn has_generated_primary_key(table: &TableDef, changes: &Changes) -> bool {
    let Some((first, key)) = table.columns.first().zip(table.primary_key()) else { return false };
    same_name(&first.name, "my_row_id")
        && first.invisible
        && first.auto_increment
        && matches!(first.ty, MySqlType::Int { bytes: 8, unsigned: true, .. })
        && matches!(&key.parts[..], [part] if table.column_of(part) == Some(first))
        && !table.partitioned
        && table.engine == INNODB
        && changes.engine.as_ref().is_none_or(|engine| engine == INNODB)
}

fn promote_first_timestamp(slots: &mut [Slot]) {
    let first_timestamp = slots.iter_mut().find_map(|slot| match slot.column.ty {
        MySqlType::Timestamp(digits) => Some((slot, digits)),
        _ => None,
    });
    if let Some((slot, digits)) = first_timestamp
        && slot.spec.is_some_and(|spec| spec.attributes.current_time_if_first)
    {
        set_default(&mut slot.column, Some(&DefaultSpec::current_time(digits)));
    }
}

fn adjust(slots: &mut [Slot], changes: &Changes) -> Known<()> {
    for (Target { name, if_exists }, adjustment) in &changes.adjustments {
        let kept = |slot: &Slot| slot.spec.is_none() && slot.origin.is_some_and(|old| same_name(&old.name, name));
        match slots.iter().position(kept).map_or_else(|| position(slots, name), Ok) {
            Ok(position) => match adjustment {
                Adjustment::Default(default) => set_default(&mut slots[position].column, default.as_ref()),
                Adjustment::Invisible(invisible) => slots[position].column.invisible = *invisible,
            },
            Err(_) if *if_exists => {}
            Err(why) => return Err(why),
        }
    }
    Ok(())
}

fn set_default(column: &mut ColumnDef, default: Option<&DefaultSpec>) {
    column.default = default.map(|(DefaultSpec::Literal(text) | DefaultSpec::Expression(text))| text.clone());
    column.default_is_expression = matches!(default, Some(DefaultSpec::Expression(_)));
}

fn define(spec: &ColumnSpec, origin: Option<&ColumnDef>, charsets: &ColumnCharsets) -> Known<ColumnDef> {
    let attributes = &spec.attributes;
    let mut column = ColumnDef {
        name: spec.name.clone(),
        ty: types::resolve(spec, origin, charsets)?,
        nullable: !attributes.not_null,
        default: None,
        default_is_expression: false,
        comment: attributes.comment.clone(),
        auto_increment: attributes.auto_increment,
        invisible: attributes.invisible,
        generated: attributes.generated.is_some(),
        is_virtual: attributes.generated == Some(Generated::Virtual),
        row_end: attributes.generated == Some(Generated::RowEnd),
        compressed: attributes.compressed,
    };
    set_default(&mut column, attributes.default.as_ref());
    Ok(column)
}

fn position(slots: &[Slot], name: &str) -> Known<usize> {
    slots.iter().position(|slot| same_name(&slot.column.name, name)).ok_or_else(|| no_such_column(name))
}

pub(super) fn no_such_column(name: &str) -> String {
    format!("its known definition has no column `{name}`")
}
