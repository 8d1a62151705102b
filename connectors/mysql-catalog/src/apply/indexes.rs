//! The indexes after an ALTER, named and ordered as the server names and orders them.

use rowtide_core::mysql::{LobSize, MySqlType};

use super::columns::{Lineage, no_such_column};
use super::{foreign_keys, types};
use crate::ddl::{Changes, IndexSpec, Role, Target};
use crate::definition::PRIMARY;
use crate::{Index, IndexKind, IndexPart, Known, Server, TableDef, charset};
use rowtide_core::table::same_name;

/// The indexes and foreign keys to add: all but those that MariaDB's IF NOT EXISTS leaves out.
pub(super) fn to_add<'a>(old: &TableDef, changes: &'a Changes) -> Vec<&'a IndexSpec> {
    let is_foreign_key = |spec: &IndexSpec| matches!(spec.role, Role::ForeignKey(_));
    let name_of = |spec: &'a IndexSpec| match spec.role {
        Role::Primary => Some(PRIMARY),
        _ => spec.name.as_deref().or_else(|| spec.parts.first()?.column.as_deref()),
    };
    let mut specs: Vec<&IndexSpec> = Vec::new();
    for spec in &changes.indexes {
        let is_taken = |name: &str| {
            let same_kind = specs.iter().filter(|other| is_foreign_key(other) == is_foreign_key(spec));
            let is_old = if is_foreign_key(spec) {
                old.foreign_keys.iter().any(|key| same_name(&key.name, name))
            } else {
                find(&old.indexes, name).is_some()
            };
            is_old || same_kind.filter_map(|other| name_of(other)).any(|other| same_name(other, name))
        };
        if !(spec.if_not_exists && name_of(spec).is_some_and(is_taken)) {
            specs.push(spec);
        }
    }
    specs
}

/// Sets the indexes of `new`, and makes the columns of its primary key NOT NULL.
pub(super) fn alter(
    old: &TableDef,
    new: &mut TableDef,
    changes: &Changes,
    added: &[&IndexSpec],
    lineage: &Lineage,
    server: &Server,
) -> Known<()> {
    check_targets(old, changes)?;
    let mut indexes = surviving(old, changes);
    for index in &mut indexes {
        let parts = index.parts.iter().filter_map(|part| follow(part, old, new, lineage, server).transpose());
        index.parts = parts.collect::<Known<_>>()?;
    }
    indexes.retain(|index| !index.parts.is_empty());
    for spec in added {
        add(&mut indexes, spec);
    }
    for position in 0..indexes.len() {
        fit_to_columns(&mut indexes[position], new, server)?;
        if indexes[position].name.is_empty() {
            indexes[position].name = free_name(&indexes[position], &indexes[..position]);
        }
    }
    for part in indexes.iter().filter(|index| index.primary).flat_map(|index| &index.parts) {
        if let Some(position) = part.column.as_deref().and_then(|name| new.position(name)) {
            new.columns[position].nullable = false;
        }
    }
    indexes.sort_by_cached_key(|index| rank(index, new));
    new.indexes = indexes;
    Ok(())
}

/// An index that we know under another name matters only if it can be the table's key.
fn check_targets(old: &TableDef, changes: &Changes) -> Known<()> {
    let has_spare_key = old.indexes.iter().any(|index| index.unique && !index.primary);
    let mut targets = changes.dropped_indexes.iter().chain(changes.renamed_indexes.iter().map(|(target, _)| target));
    match targets.find(|target| !target.if_exists && find(&old.indexes, &target.name).is_none()) {
        Some(Target { name, .. }) if has_spare_key => Err(format!("its known definition has no index `{name}`")),
        _ => Ok(()),
    }
}

fn find<'a>(indexes: &'a [Index], name: &str) -> Option<&'a Index> {
    indexes.iter().find(|index| same_name(&index.name, name))
}

fn is_dropped(name: &str, changes: &Changes) -> bool {
    changes.dropped_indexes.iter().any(|target| same_name(&target.name, name))
}

fn surviving(old: &TableDef, changes: &Changes) -> Vec<Index> {
    let is_dropped_constraint = |name: &str| {
        changes.dropped_constraints.iter().any(|dropped| same_name(dropped, name)) && !foreign_keys::has(old, name)
    };
    let mut indexes = old.indexes.clone();
    indexes.retain(|index| !(is_dropped(&index.name, changes) || (index.unique && is_dropped_constraint(&index.name))));
    for index in &mut indexes {
        if let Some((_, name)) = changes.renamed_indexes.iter().find(|(old, _)| same_name(&old.name, &index.name)) {
            index.name.clone_from(name);
            index.implicit = false;
        }
        // MariaDB decides afresh each time whether a hash is needed.
        if index.kind == IndexKind::Hash {
            index.kind = IndexKind::BTree;
        }
    }
    indexes
}

/// What becomes of one part of an old index. `None` if its column is gone.
fn follow(
    part: &IndexPart,
    old: &TableDef,
    new: &TableDef,
    lineage: &Lineage,
    server: &Server,
) -> Known<Option<IndexPart>> {
    let Some(before) = old.column_of(part) else { return Ok(Some(part.clone())) };
    let Some(heir) = lineage.heir(&before.name) else { return Ok(None) };
    let after = new.column(&heir.name).ok_or_else(|| no_such_column(&heir.name))?;
    // In these two cases the server keeps the length that the part had, which then becomes a prefix.
    let keeps_length = heir.old_name.is_none() || (is_lob(&after.ty) && !server.mariadb);
    let mut prefix = part.prefix.or_else(|| mistaken_prefix(&before.ty).filter(|_| !server.mariadb));
    if keeps_length && prefix.is_none() && indexable_length(&after.ty).is_some() {
        prefix = indexable_length(&before.ty).or_else(|| stored_characters(&before.ty));
    }
    Ok(Some(IndexPart { column: Some(after.name.clone()), prefix, ..*part }))
}

/// When an ENUM or SET becomes text, MySQL takes the size of the stored number for the length of a prefix.
fn mistaken_prefix(ty: &MySqlType) -> Option<u32> {
    let width = charset::width(&ty.collation()?.charset);
    let stored = types::stored_bytes(ty)?;
    stored_characters(ty).filter(|_| u64::from(stored) != types::longest_choice(ty) * width)
}

/// What the server takes for the characters in a part that is no string.
fn stored_characters(ty: &MySqlType) -> Option<u32> {
    let width = ty.collation().map_or(1, |collation| charset::width(&collation.charset));
    Some(types::stored_bytes(ty)? / width as u32).filter(|&characters| characters > 0)
}

/// An index that has no name yet is added with an empty one.
fn add(indexes: &mut Vec<Index>, spec: &IndexSpec) {
    let primary = matches!(spec.role, Role::Primary);
    let new = Index {
        name: if primary { PRIMARY.into() } else { spec.name.clone().unwrap_or_default() },
        primary,
        unique: matches!(spec.role, Role::Primary | Role::Unique),
        kind: spec.kind,
        parts: spec.parts.clone(),
        implicit: matches!(spec.role, Role::ForeignKey(_)),
    };
    if let Some(position) = indexes.iter().position(|old| makes_needless(old, &new) || makes_needless(&new, old)) {
        if !makes_needless(&new, &indexes[position]) {
            return;
        }
        indexes.remove(position);
    }
    // The server found the name free, so the index that had it was an implicit one, and is gone.
    indexes.retain(|old| old.name.is_empty() || !same_name(&old.name, &new.name));
    indexes.push(new);
}

/// Whether `index` can serve the foreign key that `other` was made for.
fn makes_needless(index: &Index, other: &Index) -> bool {
    let same_part = |(a, b): (&IndexPart, &IndexPart)| {
        a.prefix == b.prefix && a.column.as_ref().zip(b.column.as_ref()).is_some_and(|(a, b)| same_name(a, b))
    };
    other.implicit && index.parts.len() >= other.parts.len() && index.parts.iter().zip(&other.parts).all(same_part)
}

/// Spells each column as the table does, drops a prefix that covers its whole column, and cuts short or hashes
/// what is too long for a B-tree.
fn fit_to_columns(index: &mut Index, table: &TableDef, server: &Server) -> Known<()> {
    if let Some(row_end) = table.columns.iter().find(|column| column.row_end && index.unique)
        && !index.parts.iter().any(|part| table.column_of(part) == Some(row_end))
    {
        index.parts.push(IndexPart::whole(&row_end.name));
    }
    let longest_key = if table.engine == "myisam" { 1000 } else { 3072 };
    let mut bytes = 0_u64;
    for part in &mut index.parts {
        let Some(name) = &part.column else { continue };
        let column = table.column(name).ok_or_else(|| no_such_column(name))?;
        let length = indexable_length(&column.ty);
        let takes_prefix = matches!(index.kind, IndexKind::BTree | IndexKind::Hash);
        part.column = Some(column.name.clone());
        part.prefix = part.prefix.filter(|&prefix| takes_prefix && length.is_some_and(|length| prefix < length));
        let width = column.ty.collation().map_or(1, |collation| charset::width(&collation.charset));
        let part_bytes = u64::from(part.prefix.or(length).unwrap_or(0)) * width;
        let is_tiny = matches!(column.ty, MySqlType::Text(LobSize::Tiny, _) | MySqlType::Blob(LobSize::Tiny));
        let longest_part = if is_tiny { 255 * width } else { longest_key };
        if part_bytes > longest_part && takes_prefix && !index.unique {
            part.prefix = u32::try_from(longest_part / width).ok();
        }
        bytes += part_bytes;
    }
    if server.mariadb && index.unique && !index.primary && bytes > longest_key {
        index.kind = IndexKind::Hash;
    }
    if index.kind == IndexKind::Hash {
        index.parts.iter_mut().for_each(|part| part.descending = false);
    }
    Ok(())
}

fn is_lob(ty: &MySqlType) -> bool {
    matches!(ty, MySqlType::Text(..) | MySqlType::Blob(_) | MySqlType::Geometry { .. })
}

/// The characters in a column that can be indexed by a prefix. No prefix covers the whole of a TEXT or BLOB.
fn indexable_length(ty: &MySqlType) -> Option<u32> {
    if is_lob(ty) { Some(u32::MAX) } else { types::characters(ty)?.try_into().ok() }
}

fn free_name(index: &Index, earlier: &[Index]) -> String {
    let stem = index.parts.first().and_then(|part| part.column.as_deref()).unwrap_or("functional_index");
    let mut name = stem.to_owned();
    let mut number = 1;
    while same_name(&name, PRIMARY) || find(earlier, &name).is_some() {
        number += 1;
        name = format!("{stem}_{number}");
    }
    name
}

/// The server sorts the indexes that could identify a row first, and otherwise keeps their order.
fn rank(index: &Index, table: &TableDef) -> impl Ord + use<> {
    let nullable = index.parts.iter().any(|part| table.column_of(part).is_none_or(|column| column.nullable));
    let has_prefix = index.parts.iter().any(|part| part.prefix.is_some());
    let weakness = index.unique.then_some((index.kind == IndexKind::Hash, nullable, has_prefix));
    (!index.primary, !index.unique, weakness, index.kind == IndexKind::FullText)
}
