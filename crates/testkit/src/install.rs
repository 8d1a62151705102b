//! Finds servers, and installs the ones that are missing.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

use crate::cache;

/// The kinds of source server that rowtide is tested against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Flavor {
    MySql57,
    MySql80,
    MySql84,
    MySql9,
    MariaDb,
}

impl Flavor {
    pub const ALL: [Self; 5] = [Self::MySql57, Self::MySql80, Self::MySql84, Self::MySql9, Self::MariaDb];

    pub fn name(self) -> &'static str {
        match self {
            Self::MySql57 => "mysql-5.7",
            Self::MySql80 => "mysql-8.0",
            Self::MySql84 => "mysql-8.4",
            Self::MySql9 => "mysql-9",
            Self::MariaDb => "mariadb",
        }
    }
}

/// The server program of `flavor`, installed if need be.
pub fn mysqld(flavor: Flavor) -> Result<PathBuf> {
    let package = match flavor {
        Flavor::MySql57 => "mysql=5.7.20",
        Flavor::MySql80 => "mysql-server=8.0.33",
        Flavor::MySql84 => "mysql-server=8.4.2",
        Flavor::MySql9 => "mysql-server=9.6.0",
        Flavor::MariaDb => return system_program("mariadbd", "mariadb-server-core", "mariadb-server"),
    };
    Ok(conda_environment(flavor.name(), package)?.join("bin/mysqld"))
}

/// Whichever MySQL-like server is least trouble: one that is here, else conda-forge's, else the system's.
pub fn any_mysqld() -> Result<PathBuf> {
    if let Some(found) = find_program("mariadbd").or_else(|| find_program("mysqld")) {
        return Ok(found);
    }
    mysqld(if find_program("micromamba").is_some() { Flavor::MySql84 } else { Flavor::MariaDb })
}

/// The folder of PostgreSQL's programs, installed if need be.
pub fn postgres() -> Result<PathBuf> {
    Ok(conda_environment("postgres-17", "postgresql=17")?.join("bin"))
}

/// Installs every server that the tests use.
pub fn all() -> Result<()> {
    for flavor in Flavor::ALL {
        mysqld(flavor)?;
    }
    crate::kafka::Home::install()?;
    postgres().map(drop)
}

/// A program of Java 17 or later, such as `java` or `keytool`.
pub fn java(program: &str) -> Result<PathBuf> {
    system_program(program, "default-jre-headless", "java-17-openjdk-headless")
}

/// The folder of the jars that a Maven `pom` depends on, downloaded if need be.
pub fn jars(name: &str, pom: &str) -> Result<PathBuf> {
    let home = cache::entry(&format!("jars/{name}-{:08x}", crc32fast::hash(pom.as_bytes())), |home| {
        let maven = system_program("mvn", "maven", "maven")?;
        eprintln!("Installing {name} into {}", home.display());
        fs::create_dir(home)?;
        fs::write(home.join("pom.xml"), pom)?;
        let download = ["-q", "-B", "dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=lib"];
        output(Command::new(maven).args(download).current_dir(home)).map(drop)
    })?;
    Ok(home.join("lib"))
}

fn conda_environment(name: &str, package: &str) -> Result<PathBuf> {
    cache::entry(&format!("servers/{name}"), |prefix| {
        let micromamba = find_program("micromamba").with_context(|| {
            format!(
                "{package} is installed with micromamba, which is not on the PATH: \
                 install micromamba (the Mamba project's one-file package manager) and run this again"
            )
        })?;
        eprintln!("Installing {package} into {}", prefix.display());
        let mut create = Command::new(micromamba);
        output(create.args(["create", "--yes", "--channel", "conda-forge", package, "--prefix"]).arg(prefix)).map(drop)
    })
}

/// Finds `program`, or installs it with the system's package manager. Debian and Fedora name packages differently.
pub fn system_program(program: &str, apt_package: &str, dnf_package: &str) -> Result<PathBuf> {
    let _lock = cache::lock("system-packages")?;
    if let Some(found) = find_program(program) {
        return Ok(found);
    }
    if find_program("apt-get").is_some() {
        eprintln!("Installing {apt_package} with apt-get");
        // One unreachable repository fails the update, though the package may well come from another.
        if let Err(error) = output(as_root("apt-get").arg("update")) {
            eprintln!("{error:#}");
        }
        output(as_root("apt-get").args(["install", "--yes", "--no-install-recommends", apt_package]))?;
    } else if find_program("dnf").is_some() {
        eprintln!("Installing {dnf_package} with dnf");
        output(as_root("dnf").args(["install", "--assumeyes", dnf_package]))?;
    } else {
        bail!("{program} is not on the PATH: install it (Debian's package is {apt_package}) and run this again");
    }
    find_program(program).with_context(|| format!("{program} is still missing after installing its package"))
}

/// Looks on the PATH, and where distributions put servers without adding them to a user's PATH.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain(["/usr/sbin", "/usr/libexec"].map(PathBuf::from));
    folders.map(|folder| folder.join(name)).find(|candidate| candidate.is_file())
}

fn as_root(program: &str) -> Command {
    let mut command = Command::new(if is_root() { "env" } else { "sudo" });
    command.args(["DEBIAN_FRONTEND=noninteractive", program]);
    command
}

pub(crate) fn is_root() -> bool {
    output(Command::new("id").arg("-u")).is_ok_and(|user| user.trim() == "0")
}

/// Runs a command to its end and returns what it printed. A failure carries all of its output.
pub fn output(command: &mut Command) -> Result<String> {
    let program = Path::new(command.get_program()).display().to_string();
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {program}"))?;
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    ensure!(output.status.success(), "{command:?} ended with {}:\n{stdout}{stderr}", output.status);
    Ok(stdout.into_owned())
}
