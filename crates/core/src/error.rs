//! One error type. Its [`Fault`] decides whether the job tries again, and how the process exits.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Byte offsets in the job file.
pub type Span = Range<usize>;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// From the mildest to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Fault {
    /// It will go away by itself, such as a lost connection. The job resumes from what is committed.
    Passing,
    /// It is usual during a failover, so the job waits some minutes for it to go away.
    Settling,
    /// It may come from unlucky timing, so the job tries a few more times before it stops.
    Doubtful,
    /// A query's state no longer fits its source. It needs a person, unless the state can be made anew.
    Stale,
    /// It needs a person.
    Lasting,
    /// The job file or the command line is wrong.
    Job,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Error {
    pub fault: Fault,
    /// The place and the cause.
    pub message: String,
    pub remedy: Option<String>,
    pub span: Option<Span>,
}

impl Error {
    pub fn new(fault: Fault, message: impl Into<String>) -> Self {
        Self { fault, message: message.into(), remedy: None, span: None }
    }

    pub fn job(message: impl Into<String>) -> Self {
        Self::new(Fault::Job, message)
    }

    pub fn passing(message: impl Into<String>) -> Self {
        Self::new(Fault::Passing, message)
    }

    pub fn lasting(message: impl Into<String>) -> Self {
        Self::new(Fault::Lasting, message)
    }

    /// A state that rowtide's own code should have ruled out.
    pub fn internal(cause: impl fmt::Display) -> Self {
        Self::lasting(format!("internal error: {cause}")).remedy("this is a bug in rowtide; please report it")
    }

    pub fn remedy(mut self, remedy: impl Into<String>) -> Self {
        self.remedy = Some(remedy.into());
        self
    }

    pub fn at(mut self, span: impl Into<Option<Span>>) -> Self {
        self.span = span.into();
        self
    }

    /// The same error, found while the job runs rather than in its file.
    pub fn while_running(self) -> Self {
        Self { fault: self.fault.min(Fault::Lasting), ..self }
    }

    /// Lets the job try again a few times, where it would otherwise have stopped at once.
    pub fn doubtful(self) -> Self {
        Self { fault: self.fault.min(Fault::Doubtful), ..self }
    }

    /// Puts the wider place in front of the message, if it has a name.
    pub fn within(mut self, place: impl fmt::Display) -> Self {
        let place = place.to_string();
        if !place.is_empty() {
            self.message = format!("{place}: {}", self.message);
        }
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.remedy.iter().try_for_each(|remedy| write!(f, " ({remedy})"))
    }
}

impl std::error::Error for Error {}

impl From<arrow_schema::ArrowError> for Error {
    fn from(error: arrow_schema::ArrowError) -> Self {
        Self::internal(error)
    }
}

/// Everything that a check found, so that the user can mend it all in one go.
#[derive(Debug, Default)]
pub struct Findings {
    /// Each of these keeps the job from starting.
    pub problems: Vec<Error>,
    /// The job can run, but its user should know.
    pub warnings: Vec<String>,
}

impl Findings {
    /// The value, or `None` with the error noted.
    pub fn note<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.problems.push(error)).ok()
    }
}

/// The known name that is most like `name`, and how alike they are, from 0 to a little over 1.
fn most_alike<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<(f64, &'a str)> {
    let name: String = name.chars().take(200).flat_map(char::to_lowercase).collect();
    let likeness = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let contained = name.len() > 2 && (candidate.contains(&name) || name.contains(&candidate));
        strsim::normalized_damerau_levenshtein(&name, &candidate) + if contained { 0.3 } else { 0.0 }
    };
    known.into_iter().map(|candidate| (likeness(candidate), candidate)).max_by(|a, b| a.0.total_cmp(&b.0))
}

/// The known name that `name` is probably a misspelling of.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    most_alike(name, known).filter(|(likeness, _)| *likeness >= 0.5).map(|(_, candidate)| candidate)
}

/// The error for a name that is not one of `known`.
pub fn unknown(what: &str, name: &str, known: &[&str]) -> Error {
    const FEW: usize = 16;
    let remedy = match most_alike(name, known.iter().copied()) {
        Some((0.5.., nearest)) => format!("did you mean `{nearest}`?"),
        Some((_, nearest)) if known.len() > FEW => format!("the nearest known one is `{nearest}`"),
        _ if known.is_empty() => "there is none here".into(),
        _ => format!("it can be: {}", known.join(", ")),
    };
    // `password:secret`, with no blank, is one name to YAML.
    let shown = name.split_inclusive([':', '=']).next().unwrap_or_default();
    Error::job(format!("unknown {what} `{shown}`")).remedy(remedy)
}
