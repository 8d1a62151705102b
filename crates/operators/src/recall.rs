//! Taking back what a row became when it came, whatever the clock or a dimension table says now.
//!
//! Under each row's identity lie the rows that the steps made of it. Equal rows of a table with no key have an entry
//! each, and the newest goes first.

use arrow_row::RowConverter;
use rowtide_core::dimension::Finder;
use rowtide_core::{ChangeKind, Error, Result, key};
use rowtide_plan::{Recall, Step};
use rowtide_state::{Keyed, read, write};

use crate::lookup::Steps;
use crate::rows::Rows;

/// The name of the newest entry, which starts with the number of older ones. Theirs end in their numbers.
const NEWEST: &[u8] = &[1];

pub struct Recaller {
    plan: Recall,
    steps: Steps,
    converter: RowConverter,
    waiting: Option<Rows>,
}

/// The changes that go out. Each half of an update may be any number of rows.
#[derive(Default)]
struct Output {
    rows: Vec<Vec<u8>>,
    kinds: Vec<ChangeKind>,
    /// The row that each comes from.
    causes: Vec<u32>,
}

impl Output {
    fn push(&mut self, before: &[u8], after: &[u8], cause: usize) -> Result<()> {
        if before == after {
            return Ok(());
        }
        let (before, after) = (rows_of(before)?, rows_of(after)?);
        let kinds = match (before.len(), after.len()) {
            (1, 1) => [ChangeKind::UpdateBefore, ChangeKind::UpdateAfter],
            _ => [ChangeKind::Delete, ChangeKind::Insert],
        };
        for (rows, kind) in [before, after].into_iter().zip(kinds) {
            self.rows.extend(rows.into_iter().map(<[u8]>::to_vec));
            self.kinds.resize(self.rows.len(), kind);
        }
        self.causes.resize(self.rows.len(), cause as u32);
        Ok(())
    }
}

impl Recaller {
    pub fn new(plan: Recall, steps: Vec<Step>) -> Result<Self> {
        let Some(Step::Project(last)) = steps.last() else { return Err(Error::internal("steps end unprojected")) };
        let converter = key::converter(last.iter().map(|expr| expr.ty().arrow()))?;
        Ok(Self { plan, steps: Steps::new(steps), converter, waiting: None })
    }

    pub fn push(&mut self, rows: Rows) {
        self.waiting = Some(rows);
    }

    pub async fn next(&mut self, state: &mut Keyed, finders: &mut [Box<dyn Finder>], now: i64) -> Result<Option<Rows>> {
        let Some(mut rows) = self.waiting.take() else { return Ok(None) };
        let identities = key::encode_arrays(self.plan.identity.iter().map(|&at| rows.columns[at].clone()).collect())?;
        identities.iter().for_each(|identity| state.touch(identity.data(), now));
        rows.columns.truncate(self.plan.width);

        // A row that came before the job did, or whose time is up, is taken back as the steps see it now.
        let (kinds, mut came) = (rows.changes.kinds(), foldhash::HashSet::default());
        let needs_steps = |&row: &u32| {
            let identity = identities.row(row as usize).data();
            let is_unknown = || state.get(identity, NEWEST).is_none();
            let is_first = came.insert(identity);
            kinds[row as usize].adds() || (!self.plan.replaces && is_first && is_unknown())
        };
        let stepped: Vec<_> = (0..rows.len() as u32).filter(needs_steps).collect();
        let made = self.make(&rows, stepped, finders).await?;

        let (mut output, mut before) = (Output::default(), Vec::new());
        for (row, (kind, made)) in kinds.iter().zip(&made).enumerate() {
            let identity = identities.row(row).data();
            let takes_back = self.plan.replaces || !kind.adds();
            if takes_back && !pop(state, identity, &mut before)? && !kind.adds() {
                before.extend_from_slice(made);
            }
            if kind.adds() && !(self.plan.replaces && made.is_empty()) {
                push(state, identity, made)?;
            }
            if *kind != ChangeKind::UpdateBefore {
                output.push(&std::mem::take(&mut before), if kind.adds() { made } else { &[] }, row)?;
            }
        }
        let columns = key::decode(&self.converter, output.rows.iter().map(Vec::as_slice))?;
        Ok(Some(Rows { columns, changes: rows.changes.take(output.causes)?.with_kinds(output.kinds) }))
    }

    /// For each of `rows`, what the steps make of it if it is among those `stepped`.
    async fn make(&mut self, rows: &Rows, stepped: Vec<u32>, finders: &mut [Box<dyn Finder>]) -> Result<Vec<Vec<u8>>> {
        let mut inserts = rows.clone().take(stepped.clone())?;
        inserts.changes = inserts.changes.with_kinds(vec![ChangeKind::Insert; stepped.len()]);
        self.steps.push(inserts.numbered(stepped));
        let mut made = vec![Vec::new(); rows.len()];
        while let Some(piece) = self.steps.next(finders).await? {
            let encoded = self.converter.convert_columns(&piece.columns)?;
            // Rows that are only counted have no columns.
            let encoded = encoded.iter().map(|row| row.data()).chain(std::iter::repeat(&[][..]));
            for (row, encoded) in piece.numbers().zip(encoded) {
                write(&encoded.len(), &mut made[row as usize]);
                made[row as usize].extend_from_slice(encoded);
            }
        }
        Ok(made)
    }
}

fn rows_of(mut made: &[u8]) -> Result<Vec<&[u8]>> {
    std::iter::from_fn(|| (!made.is_empty()).then(|| read(&mut made))).collect()
}

fn older(number: u64) -> Vec<u8> {
    [NEWEST, &number.to_be_bytes()].concat()
}

fn push(state: &mut Keyed, identity: &[u8], made: &[u8]) -> Result<()> {
    let mut count = 0_u64;
    if let Some(entry) = state.get(identity, NEWEST).map(<[u8]>::to_vec) {
        count = read::<u64>(&mut &entry[..])? + 1;
        state.put(identity, &older(count - 1), &entry);
    }
    let mut entry = Vec::with_capacity(made.len() + 1);
    write(&count, &mut entry);
    entry.extend_from_slice(made);
    state.put(identity, NEWEST, &entry);
    Ok(())
}

/// Moves the newest entry's rows to `out`, and returns whether there was one.
fn pop(state: &mut Keyed, identity: &[u8], out: &mut Vec<u8>) -> Result<bool> {
    let Some(mut entry) = state.get(identity, NEWEST) else { return Ok(false) };
    let next = read::<u64>(&mut entry)?.checked_sub(1).map(older);
    out.extend_from_slice(entry);
    match next.and_then(|name| Some((state.get(identity, &name)?.to_vec(), name))) {
        Some((entry, name)) => {
            state.remove(identity, &name);
            state.put(identity, NEWEST, &entry);
        }
        None => state.remove(identity, NEWEST),
    }
    Ok(true)
}
