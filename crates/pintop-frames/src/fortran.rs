//! Fortran's names, from the symbols that its compilers make of them.

/// `halo_mod::swap_halo` for a module's procedure, and the plain name for any other. `file` is the
/// source file, if it is known: only that shows a trailing underscore to be the compiler's.
pub fn demangle(symbol: &str, file: Option<&str>) -> Option<String> {
    // Optimizers append to the names of their copies, as in `.constprop.0`.
    let symbol = symbol.split('.').next()?;
    let gfortran = || symbol.strip_prefix("__")?.split_once("_MOD_");
    let intel = || symbol.strip_suffix('_')?.split_once("_mp_");
    let flang = || symbol.strip_prefix("_QM")?.split_once('P');
    if let Some((module, procedure)) = gfortran().or_else(intel).or_else(flang) {
        return Some(format!("{module}::{procedure}"));
    }
    let external = || {
        symbol
            .strip_suffix('_')
            .filter(|_| file.is_some_and(is_source))
    };
    match symbol {
        "MAIN__" | "_QQmain" => Some("main program".into()),
        _ => symbol
            .strip_prefix("_QP")
            .or_else(external)
            .map(str::to_owned),
    }
}

fn is_source(file: &str) -> bool {
    let extension = file.rsplit('.').next().unwrap_or_default();
    ["f", "for", "ftn", "f77", "f90", "f95", "f03", "f08"]
        .iter()
        .any(|known| extension.eq_ignore_ascii_case(known))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_compilers_symbol_reads_as_the_source_does() {
        for symbol in [
            "__halo_mod_MOD_swap_halo",
            "__halo_mod_MOD_swap_halo.constprop.0",
            "halo_mod_mp_swap_halo_",
            "_QMhalo_modPswap_halo",
        ] {
            assert_eq!(demangle(symbol, None).unwrap(), "halo_mod::swap_halo");
        }
        assert_eq!(demangle("solve_", Some("a.F90")).unwrap(), "solve");
        assert_eq!(demangle("solve_", Some("a.c")), None);
    }
}
