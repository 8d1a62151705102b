//! The `rowtide` binary against real servers. Most tests are files under `cases/`; those that need timing, faults or
//! random data are functions.

mod case_file;
mod chaos;
mod connections;
mod copy_races;
mod evolution;
mod flows;
mod hologres;
mod job_files;
mod kafka_sinks;
mod kafka_source;
mod kafka_steps;
mod lookups;
mod ownership;
mod queries;
mod recovery;
mod rig;
mod running_sums;
mod scripts;
mod startup;
mod table_scans;
mod values;

use libtest_mimic::{Arguments, Trial};

fn main() {
    let groups = [
        job_files::trials(),
        chaos::trials(),
        connections::trials(),
        copy_races::trials(),
        evolution::trials(),
        flows::trials(),
        hologres::trials(),
        lookups::trials(),
        kafka_source::trials(),
        kafka_sinks::trials(),
        ownership::trials(),
        queries::answered_by_flink(),
        queries::trials(),
        recovery::trials(),
        running_sums::trials(),
        scripts::cases(),
        scripts::trials(),
        startup::trials(),
        table_scans::trials(),
        values::trials(),
        case_file::trials(),
    ];
    libtest_mimic::run(&Arguments::from_args(), groups.into_iter().flatten().collect()).exit();
}

/// A test that fails by panicking.
fn trial(name: impl Into<String>, test: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(name, || {
        test();
        Ok(())
    })
}

/// Tests named after their functions. `name for list` gives one for each item, which the function takes.
#[macro_export]
macro_rules! trials {
    ($($test:ident $(for $list:expr)?),* $(,)?) => {
        pub fn trials() -> Vec<libtest_mimic::Trial> {
            let module = module_path!().rsplit("::").next().unwrap();
            [$($crate::trials!(@each module, $test $(, $list)?)),*].into_iter().flatten().collect()
        }
    };
    (@each $module:ident, $test:ident) => {
        vec![$crate::trial(format!("{}::{}", $module, stringify!($test)), $test)]
    };
    (@each $module:ident, $test:ident, $list:expr) => {
        $list.into_iter().map(|item| $crate::trial(format!("{}::{}::{item:?}", $module, stringify!($test)), move || $test(item))).collect::<Vec<_>>()
    };
}
