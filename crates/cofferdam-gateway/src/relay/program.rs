//! The relay's program: the one that was built with this crate, or one that a container compiles.

use std::borrow::Cow;
use std::sync::Mutex;

use cofferdam_core::runner::{Output, Runner};
use cofferdam_core::{
    Command, Error, ErrorKind, IoContext, Mount, Processor, Project, Provider, Result, RunId,
    SandboxSpec, cache, host,
};

use crate::locked;

/// Empty unless this crate is built for Linux on x86-64 or ARM64.
pub(super) const BUILT_IN: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/relay"));
const FLAGS: &str = include_str!("../../relay/flags.txt");
const MAX_OUTPUT_BYTES: usize = 1 << 20;

macro_rules! sources {
    ($($name:literal),*) => { [$(($name, &*include_bytes!(concat!("../../relay/", $name)) as &[u8])),*] };
}
const SOURCES: [(&str, &[u8]); 5] =
    sources!("main.rs", "connection.rs", "frame.rs", "memory.rs", "sys.rs");

pub(super) async fn obtain(
    provider: &dyn Provider,
    seen: Option<Processor>,
    project: &Project,
    toolchain: &Mutex<Option<RunId>>,
) -> Result<Cow<'static, [u8]>> {
    let ours = Processor::named(std::env::consts::ARCH);
    let theirs = seen.or(provider.capabilities().await?.processor).unwrap_or(ours);
    if theirs == ours && !BUILT_IN.is_empty() {
        return Ok(BUILT_IN.into());
    }
    if theirs == Processor::Other {
        return Err(Error::new(ErrorKind::Network, "its relay runs only on x86-64 and ARM64"));
    }
    let source = archive(&SOURCES);
    let name = format!("{theirs:?}-{}", cache::digest([&source, FLAGS.as_bytes()].concat()));
    let path = cache::folder("relays")?.join(&name);
    let _turn =
        cache::take_turn(&name, 1, project, "another run to compile the gateway's relay").await?;
    if let Some(program) = std::fs::read(&path).ok().filter(|it| it.starts_with(b"\x7fELF")) {
        return Ok(program.into());
    }
    project.report("compiling the gateway's relay for this sandbox's system, once");
    let id = locked(toolchain).insert(RunId::generate()).clone();
    let compiled = compile(provider, (id, theirs), project, source).await;
    *locked(toolchain) = None;
    let program = compiled.map_err(|cause| {
        Error::new(ErrorKind::Network, format!("its relay could not be compiled: {cause}"))
    })?;
    cache::write(&path, &program)?;
    Ok(program.into())
}

async fn compile(
    provider: &dyn Provider,
    (id, processor): (RunId, Processor),
    project: &Project,
    source: Vec<u8>,
) -> Result<Vec<u8>> {
    // Below the home folder, which an engine in a virtual machine can mount.
    let state = host::state_folder()?;
    let folder = std::fs::create_dir_all(&state)
        .and_then(|()| tempfile::tempdir_in(&state))
        .doing("write to", &state)?;
    let workspace = Mount::writable(folder.path().join("workspace"), "/cofferdam/workspace");
    std::fs::create_dir(&workspace.host_path).doing("create", &workspace.host_path)?;
    let mut spec = SandboxSpec::new(id, project.clone(), folder.path().to_owned(), workspace);
    (spec.is_offline, spec.processor) = (true, Some(processor));
    let compiling = async {
        let runner = Runner::new(&spec.id, provider.create_toolchain(&spec).await?);
        let command = Command::shell(include_str!("compile.sh")).args(FLAGS.split_whitespace());
        let mut task = runner.start(command, source.into()).await?;
        let (mut program, mut complaint) = (Vec::new(), Vec::new());
        while program.len() + complaint.len() < MAX_OUTPUT_BYTES {
            match task.next().await? {
                Output::Stdout(bytes) => program.extend(bytes),
                Output::Stderr(bytes) => complaint.extend(bytes),
                Output::Exit(status) if status.success() => return Ok(program),
                Output::Exit(_) => break,
            }
        }
        Err(Error::new(ErrorKind::Network, String::from_utf8_lossy(&complaint).trim()))
    };
    let (compiled, destroyed) = (compiling.await, provider.destroy(&spec.id).await);
    compiled.and_then(|program| destroyed.map(|()| program))
}

pub(super) fn archive(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for &(name, content) in files {
        let mut header = tar::Header::new_ustar();
        header.set_mode(0o700);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(1);
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, name, content).expect("it is written to memory");
    }
    archive.into_inner().expect("it is written to memory")
}
