fn main() -> std::process::ExitCode {
    defenseclaw::cli::main()
}

/// All that SQLite and the progress bars take from the system's maths library, which every hook
/// would otherwise spend a tenth of a millisecond loading.
#[cfg(target_os = "linux")]
#[expect(
    unsafe_code,
    reason = "each has the signature and the meaning of the C function of its name"
)]
mod maths {
    #[unsafe(no_mangle)]
    extern "C" fn log(number: f64) -> f64 {
        libm::log(number)
    }

    #[unsafe(no_mangle)]
    extern "C" fn pow(base: f64, exponent: f64) -> f64 {
        libm::pow(base, exponent)
    }
}
