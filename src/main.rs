//! The `cbdt` command.

mod cli;

use std::io::ErrorKind;
use std::process::ExitCode;

/// The system allocator returns large buffers to the kernel, and pays for them again in page faults.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match cli::Cli::read().and_then(cli::Cli::run) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has all that it wants, as with `cbdt … | head`.
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            cli::note(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}
