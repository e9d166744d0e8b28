//! The `cbdt` command.

/// The system allocator returns large buffers to the kernel, and pays for them again in page faults.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cbdt::cli::main(std::env::args_os().collect()).into()
}
