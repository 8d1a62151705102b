//! From a relation that takes more than one row at a time to a circuit, and to the queries that feed it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use rowtide_core::source::Changes;
use rowtide_core::table::METADATA_PREFIX;
use rowtide_core::{Column, DataType, Error, Result, Table, TableId};
use rowtide_expr::Expr;
use rowtide_plan::{Aggregation, Circuit, Field, Node, Operator, Query, Recall, Scan, Step, Trace, digest};

use crate::relation::Relation;
use crate::script::Session;
use crate::strand::{Origin, Strand};
use crate::{Dimension, Endpoint, Stateful, steps};

/// The name that the circuit's own rows have, as a connector.
const CONNECTOR: &str = "query";
const UPSERTS: &str = "upsert-kafka";

impl Session<'_> {
    pub fn changes_of(&self, source: &Endpoint, scan: &Scan) -> Changes {
        match self.connectors.changes(source) {
            _ if scan.appends => Changes::Inserts,
            Changes::Exact if self.settings.changes_repeat && !source.is_mysql() => Changes::Upserts,
            changes => changes,
        }
    }

    pub fn needs_circuit(&self, rows: &Relation, sink: &Endpoint) -> bool {
        // Of two rows with one key, the first to leave would take the other along.
        let shares_keys = sink.connector.value == UPSERTS && !rows.is_unique_by(&sink.table.key);
        (shares_keys && self.has_updates(&rows.strands))
            || rows.strands.iter().any(|strand| match &strand.origin {
                Origin::Groups(_) => true,
                Origin::Table(source, scan) => {
                    self.changes_of(source, scan) == Changes::Upserts || strand.steps.iter().any(steps::is_lookup)
                }
            })
    }

    /// Whether the rows of a circuit may be updated or deleted.
    fn has_updates(&self, strands: &[Strand]) -> bool {
        strands.iter().any(|strand| match &strand.origin {
            Origin::Table(source, scan) => self.changes_of(source, scan) != Changes::Inserts,
            Origin::Groups(_) if self.settings.batch => false,
            Origin::Groups(groups) => !groups.aggregation.calls.is_empty() || self.has_updates(&groups.input),
        })
    }

    /// Whether no row ever lets go of its `key`, so that the last one that is written is the latest.
    fn only_overwrites(&self, rows: &Relation, key: &[usize]) -> bool {
        rows.strands.iter().all(|Strand { origin, identity, steps, traces, .. }| {
            let is_fixed = |trace: &Trace| !trace.is_volatile && trace.reads.iter().all(|it| identity.contains(it));
            matches!(origin, Origin::Groups(groups) if !self.has_updates(&groups.input))
                && steps.iter().all(|step| matches!(step, Step::Project(_)))
                && key.iter().all(|&column| is_fixed(&traces[column]))
        })
    }

    /// Finds the key that the sink will go by, and has no two rows share it. A database's own key decides, and
    /// where the job declares none, the query's.
    fn keyed(&self, rows: Relation, sink: &mut Endpoint) -> Result<Relation> {
        let mut key = sink.table.key.clone();
        if sink.is_database() {
            key = if key.is_empty() { rows.key().unwrap_or_default() } else { key };
            let real = self.connectors.unique_keys(sink)?;
            let place = |names: &Vec<String>| names.iter().map(|name| sink.table.position(name)).collect();
            let written: Vec<Vec<usize>> = real.iter().flatten().filter_map(place).collect();
            let is_chosen = |other: &Vec<usize>| BTreeSet::from_iter(other) == BTreeSet::from_iter(&key);
            if let Some(first) = written.first().filter(|_| !written.iter().any(is_chosen)) {
                key.clone_from(first);
            }
            let table = Arc::make_mut(&mut sink.table);
            // Only a table with no index on it can hold NULL in its key.
            if real.is_none() || !written.is_empty() {
                key.iter().for_each(|&column| table.columns[column].nullable = false);
            }
            table.key.clone_from(&key);
            if key.is_empty() && self.settings.state_ttl.is_some() {
                let error =
                    Error::job("a row that `table.exec.state.ttl` has made the job forget would stay here twice");
                return Err(error.remedy("give the table a PRIMARY KEY, or remove that setting").at(sink.span.clone()));
            }
        }
        let is_kept = key.is_empty() || !(sink.is_database() || sink.connector.value == UPSERTS);
        Ok(if is_kept || rows.is_unique_by(&key) || self.only_overwrites(&rows, &key) {
            rows
        } else {
            rows.latest_by(&key)
        })
    }

    /// Returns the circuit, and its output as a table to read.
    pub fn circuit(&self, mut rows: Relation, sink: &mut Endpoint) -> Result<(Stateful, Relation)> {
        let has_updates = self.has_updates(&rows.strands);
        if has_updates {
            rows = self.keyed(rows, sink)?;
        }
        let recipe = digest(&rows.strands.iter().map(|strand| strand.recipe.as_str()).collect::<String>());
        let types: Vec<_> = rows.headings.iter().map(|heading| heading.ty.clone()).collect();
        let mut builder = Builder {
            session: self,
            nodes: Vec::new(),
            inputs: Vec::new(),
            dimensions: Vec::new(),
            names: HashMap::new(),
        };
        for strand in rows.strands {
            builder.strand(strand, &types);
        }
        let Builder { nodes, inputs, dimensions, .. } = builder;

        let column = |(at, ty): (usize, &DataType)| Column::new(at.to_string(), ty.clone(), true);

        let id = TableId::unqualified(format!("{CONNECTOR} {recipe:.8}"));
        let mut circuit = Circuit {
            nodes,
            inputs: inputs.iter().map(|(_, query, node)| (query.target.id.clone(), *node)).collect(),
            output: Arc::new(Table::new(id, types.iter().enumerate().map(column).collect(), Vec::new())),
            is_keyed: !sink.table.key.is_empty(),
            has_updates,
            recipe: String::new(),
            ttl: self.settings.state_ttl,
            is_batch: self.settings.batch,
        };
        if circuit.has_state() {
            let kinds: Vec<_> = circuit.nodes.iter().map(|node| kind(&node.operator)).collect();
            circuit.recipe = digest(&format!("{recipe} {kinds:?} {}", circuit.is_batch));
        }

        let field = |column: &Column| (Field::Column(column.name.clone()), column.ty.clone(), None);
        let fields = circuit.output.columns.iter().map(field).collect();
        let scan = Scan { fields, appends: false, context: self.context.clone(), server_zone: None };
        let mut source = Endpoint { table: circuit.output.clone(), options: Default::default(), ..sink.clone() };
        (source.connector.value, source.in_catalog) = (CONNECTOR.into(), None);
        let inputs = inputs.into_iter().map(|(source, query, _)| (source, query)).collect();
        let stateful = Stateful { circuit: Arc::new(circuit), inputs, dimensions };
        let mut output = Relation::scan(source, scan, vec![String::new(); types.len()]);
        output.strands.iter_mut().for_each(|strand| strand.recipe.clone_from(&recipe));
        Ok((stateful, output))
    }
}

/// What an operator's state depends on, beside the query's text.
fn kind(operator: &Operator) -> String {
    match operator {
        Operator::Steps(_) => String::new(),
        Operator::Recall(Recall { identity, replaces, .. }, _) => format!("{identity:?} {replaces}"),
        Operator::Aggregate(aggregation) => aggregation.retracts.to_string(),
    }
}

struct Builder<'a> {
    session: &'a Session<'a>,
    nodes: Vec<Node>,
    /// Each with the node that takes its rows.
    inputs: Vec<(Endpoint, Query, usize)>,
    dimensions: Vec<Dimension>,
    /// How many inputs there are of each name.
    names: HashMap<String, usize>,
}

impl Builder<'_> {
    fn add(&mut self, operator: Operator, fed_by: &[usize]) -> usize {
        let node = self.nodes.len();
        fed_by.iter().for_each(|&before| self.nodes[before].next = Some(node));
        self.nodes.push(Node { operator, next: None });
        node
    }

    /// Returns its last node.
    fn strand(&mut self, strand: Strand, types: &[DataType]) -> usize {
        let (origin, key) = (strand.origin.clone(), strand.identity.clone());
        let (mut steps, used) = steps::simplify(strand.steps, types.iter());
        self.number_dimensions(&mut steps);
        match origin {
            Origin::Groups(groups) => {
                let Aggregation { keys, .. } = &groups.aggregation;
                let is_batch = self.session.settings.batch;
                let fed_by: Vec<_> =
                    groups.input.iter().map(|it| self.strand(it.clone(), &groups.input_types)).collect();
                let retracts = self.session.has_updates(&groups.input);
                let has_updates = !is_batch && (retracts || !groups.aggregation.calls.is_empty());
                let identity = (0..keys.len() + usize::from(groups.aggregation.numbers_sets())).collect();
                let aggregation = Aggregation { retracts, ..groups.aggregation.clone() };
                let recall = Recall { identity, width: aggregation.output_types().len(), replaces: false };
                let node = self.add(Operator::Aggregate(Arc::new(aggregation)), &fed_by);
                match has_updates && !steps::are_steady(&steps) {
                    true => self.add(Operator::Recall(recall, steps), &[node]),
                    false => self.add(Operator::Steps(steps), &[node]),
                }
            }
            Origin::Table(source, scan) => self.table((*source).clone(), (*scan).clone(), key, steps, used),
        }
    }

    fn table(
        &mut self,
        source: Endpoint,
        mut scan: Scan,
        mut key: Vec<usize>,
        steps: Vec<Step>,
        mut used: BTreeSet<usize>,
    ) -> usize {
        let (changes, width) = (self.session.changes_of(&source, &scan), scan.fields.len());
        let is_steady = |&field: &usize| match &scan.fields[field].0 {
            Field::Column(name) => !name.starts_with(METADATA_PREFIX),
            Field::Database | Field::Table => true,
            Field::ChangeKind | Field::ChangeTime => false,
        };
        used.retain(|&field| field < width);
        let varies = !steps::are_steady(&steps) || !used.iter().all(is_steady);
        let recalls = changes == Changes::Upserts || (changes == Changes::Exact && varies);
        let mut identity = if key.is_empty() { (0..width).filter(is_steady).collect() } else { key.clone() };
        if source.is_mysql() {
            // Shards may share keys.
            scan.fields.extend([Field::Database, Field::Table].map(|field| (field, DataType::String, None)));
            identity.extend([width, width + 1]);
        }
        // The key also names rows in messages.
        used.extend(if recalls { &identity } else { &key });
        key.retain(|_| !source.is_mysql());
        let query = self.input(&source, scan, &used, key);
        let recall = Recall { identity, width, replaces: changes == Changes::Upserts };
        let node = self.add(if recalls { Operator::Recall(recall, steps) } else { Operator::Steps(steps) }, &[]);
        self.inputs.push((source, query, node));
        node
    }

    /// The query that brings the fields which are `used`, each in its place.
    fn input(&mut self, source: &Endpoint, scan: Scan, used: &BTreeSet<usize>, key: Vec<usize>) -> Query {
        let (mut columns, mut values, mut traces) = (Vec::<Column>::new(), Vec::new(), Vec::new());
        for (at, (field, ty, _)) in scan.fields.iter().enumerate() {
            let (value, trace) = match used.contains(&at) {
                true => (Expr::input(at, ty.clone()), Trace { origin: None, ..Trace::of(at) }),
                false => (Expr::null_of(DataType::Null), Trace::default()),
            };
            let name = match field {
                Field::Column(name) if !name.starts_with(METADATA_PREFIX) => name.clone(),
                _ => format!("{METADATA_PREFIX}{at}"),
            };
            columns.push(Column::new(name, value.ty().clone(), true));
            values.push(value);
            traces.push(trace);
        }
        // Tables come in the order of their names, and rows of VALUES have to stay in theirs.
        let count = self.names.entry(source.table.id.to_string()).and_modify(|count| *count += 1).or_insert(1);
        let name = if *count == 1 { source.table.id.to_string() } else { format!("{} ({count:05})", source.table.id) };
        Query {
            recipe: digest(&format!("{:?}", columns.iter().map(|column| &column.ty).collect::<Vec<_>>())),
            target: Arc::new(Table::new(TableId::unqualified(name), columns, key)),
            scan: Arc::new(scan),
            steps: vec![Step::Project(values)],
            traces,
            selects_by: BTreeSet::new(),
        }
    }

    fn number_dimensions(&mut self, steps: &mut [Step]) {
        for step in steps {
            let Step::Lookup(lookup) = step else { continue };
            let endpoint = self.session.dimensions.borrow()[lookup.dimension].clone();
            lookup.dimension = self.dimensions.len();
            self.dimensions.push(Dimension {
                endpoint,
                keys: lookup.keys.iter().map(|(column, _)| *column).collect(),
                columns: (0..lookup.stored.len()).filter(|&column| lookup.stored[column].is_some()).collect(),
            });
        }
    }
}
