//! Finds ONNX Runtime, which is loaded at run time, and fetches it on first use.

use std::env::consts::{ARCH, DLL_PREFIX, DLL_SUFFIX, OS};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use ort::environment::Environment;

use super::{ModelError, sha256_hex};

/// The last release whose Linux and macOS builds hold no telemetry.
pub const VERSION: &str = "1.28.0";

struct Wheel {
    host: (&'static str, &'static str),
    platform: &'static str,
    sha256: &'static str,
}

const WHEELS: [Wheel; 3] = [
    Wheel {
        host: ("linux", "x86_64"),
        platform: "manylinux_2_28_x86_64",
        sha256: "0a83bdb70d143cede762b677789bf2a7acca54b3fb82565601d5c30695aa933c",
    },
    Wheel {
        host: ("linux", "aarch64"),
        platform: "manylinux_2_28_aarch64",
        sha256: "4e81a23df16e7acb9d51b06d30cc098e49315ef9180f97bc2221d167b4b04d9c",
    },
    Wheel {
        host: ("macos", "aarch64"),
        platform: "macosx_14_0_arm64",
        sha256: "26ff0fdd06efb6c155bae95387a09db1a2be89c7a03e4d0bffd5a171cc2826da",
    },
];

static LOADED: OnceLock<Result<(Environment, PathBuf), String>> = OnceLock::new();

/// Loads the library, once in a process, and says which file it was.
///
/// It is `configured`, or else `ORT_DYLIB_PATH`, or else beside the program, or else in the user's cache.
pub fn load(configured: Option<&Path>) -> Result<&'static Path, ModelError> {
    loaded(configured).map(|(_, path)| path.as_path())
}

pub(super) fn environment() -> Result<&'static Environment, ModelError> {
    loaded(None).map(|(environment, _)| environment)
}

fn loaded(configured: Option<&Path>) -> Result<&'static (Environment, PathBuf), ModelError> {
    let outcome = LOADED.get_or_init(|| {
        let path = locate(configured)?;
        let builder = ort::init_from(&path).map_err(|error| error.to_string())?;
        Ok((builder.with_telemetry(false).build().map_err(|error| error.to_string())?, path))
    });
    let help = "set `onnx_runtime` in the config, or ORT_DYLIB_PATH, to the library of version 1.24 or later";
    outcome.as_ref().map_err(|problem| ModelError::Runtime(format!("{problem}\n  help: {help}")))
}

fn locate(configured: Option<&Path>) -> Result<PathBuf, String> {
    if let Some(path) = configured.map(Path::to_owned).or_else(|| std::env::var_os("ORT_DYLIB_PATH").map(PathBuf::from))
    {
        return Ok(path);
    }
    let name = format!("{DLL_PREFIX}onnxruntime{DLL_SUFFIX}");
    let beside = std::env::current_exe().map(|program| program.with_file_name(&name));
    if let Some(path) = beside.ok().filter(|path| path.exists()) {
        return Ok(path);
    }
    let cache = dirs::cache_dir().ok_or("this user has no cache folder")?;
    let folder = cache.join("driftline").join(format!("onnxruntime-{VERSION}"));
    let path = folder.join(name);
    if !path.exists() {
        tracing::info!(
            "ONNX Runtime is not installed; fetching Microsoft's {VERSION} wheel with pip, once, into {}",
            folder.display()
        );
        fetch(&folder, &path).map_err(|error| format!("could not fetch version {VERSION}: {error}"))?;
    }
    Ok(path)
}

fn fetch(folder: &Path, library: &Path) -> Result<(), Box<dyn std::error::Error>> {
    let wheel = WHEELS.iter().find(|wheel| wheel.host == (OS, ARCH)).ok_or("no wheel is pinned for this platform")?;
    std::fs::create_dir_all(folder)?;
    let scratch = tempfile::tempdir_in(folder)?;
    let python = |arguments: &[&str]| {
        let output = Command::new("python3").args(arguments).current_dir(&scratch).output();
        let output = output.map_err(|error| format!("python3 with pip is needed: {error}"))?;
        if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).trim().to_owned()) }
    };

    // The library inside does not depend on Python, so one wheel serves whichever Python is installed.
    let wanted = ["--only-binary=:all:", "--python-version=3.12", "--platform", wheel.platform];
    python(&[&["-m", "pip", "download", "--no-deps"], &wanted[..], &[&format!("onnxruntime=={VERSION}")]].concat())?;
    let archive = std::fs::read_dir(&scratch)?.next().ok_or("pip saved no file")??.path();
    if sha256_hex(&std::fs::read(&archive)?) != wheel.sha256 {
        return Err("the wheel does not have its pinned SHA-256".into());
    }
    python(&["-m", "zipfile", "--extract", &archive.to_string_lossy(), "."])?;

    let name = match OS {
        "macos" => format!("libonnxruntime.{VERSION}.dylib"),
        _ => format!("libonnxruntime.so.{VERSION}"),
    };
    // A rename, so that another process never loads half a file.
    Ok(std::fs::rename(scratch.path().join("onnxruntime/capi").join(name), library)?)
}
