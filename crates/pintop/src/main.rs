#![forbid(unsafe_code)]

use std::process::ExitCode;

fn main() -> ExitCode {
    pintop::cli::main()
}
