//! Whether a process has libibverbs, and the provider library that drives each adapter. This goes
//! by files, since the process may be in a container whose libraries pintop cannot load.

use std::{env, path::Path};

use pintop_core::evidence::Device;

use crate::{process::Proc, root::Root};

const LIBRARY: &str = "libibverbs.so.1";

pub struct Providers {
    view: Root,
    /// The file names of the code that the process has mapped.
    loaded: Vec<String>,
    /// The directory of the libibverbs that it has loaded, or would load.
    home: Option<String>,
    /// The directories in which its loader looks.
    search_path: Vec<String>,
    is_in_loaders_cache: bool,
    /// Its environment names providers, in place of the configuration directory.
    names_providers: bool,
}

impl Providers {
    pub fn read(process: Proc, view: &Root) -> Self {
        let environment = process.environment().unwrap_or_default();
        let mappings = process.mappings().unwrap_or_default();
        let code = mappings.iter().filter(|mapping| mapping.is_code());
        let code: Vec<(&str, &str)> = code
            .filter_map(|mapping| mapping.name.rsplit_once('/'))
            .collect();
        let multiarch = format!(
            "/usr/lib/{}-linux-gnu",
            env::consts::ARCH.replace("powerpc64", "powerpc64le")
        );
        let own = environment
            .get("LD_LIBRARY_PATH")
            .into_iter()
            .flat_map(|list| list.split(':'));
        let system = [
            &multiarch,
            "/usr/lib64",
            "/usr/lib",
            "/usr/local/lib",
            "/usr/local/lib64",
            "/lib64",
        ];
        let search_path: Vec<String> = own.chain(system).map(str::to_owned).collect();
        let mapped = code.iter().find(|(_, name)| name.starts_with("libibverbs"));
        let on_path = || {
            search_path
                .iter()
                .find(|directory| exists(view, &format!("{directory}/{LIBRARY}")))
                .cloned()
        };
        let home = mapped
            .map(|(directory, _)| directory.to_string())
            .or_else(on_path);
        let in_cache = || {
            let cache = view.text("/etc/ld.so.cache").unwrap_or_default();
            cache
                .split('\0')
                .any(|path| path.starts_with('/') && path.ends_with(LIBRARY) && exists(view, path))
        };
        Self {
            view: view.clone(),
            loaded: code.iter().map(|(_, name)| name.to_string()).collect(),
            is_in_loaders_cache: home.is_none() && in_cache(),
            home,
            search_path,
            names_providers: ["RDMAV_DRIVERS", "IBV_DRIVERS"]
                .iter()
                .any(|name| environment.contains_key(*name)),
        }
    }

    pub fn has_libibverbs(&self) -> bool {
        self.home.is_some() || self.is_in_loaders_cache
    }

    /// True only where it is clear that libibverbs will not drive this device.
    pub fn lack(&self, device: &Device) -> bool {
        let (Some(home), Some(driver)) = (&self.home, device.driver()) else {
            return false;
        };
        let provider = match driver.name {
            "hfi1" => "hfi1verbs",
            "qib" => "ipathverbs",
            name => name,
        };
        let plug_in = format!("lib{provider}-rdmav");
        let linked = format!("lib{provider}.so");
        if self.names_providers
            || self
                .loaded
                .iter()
                .any(|name| name.starts_with(&plug_in) || name.starts_with(&linked))
        {
            return false;
        }
        let has_plug_in = |directory: &String| {
            let names = self.view.names(directory);
            names.iter().any(|name| {
                // The development package has a static library of the same name.
                name.starts_with(&plug_in)
                    && name.ends_with(".so")
                    && exists(&self.view, &format!("{directory}/{name}"))
            })
        };
        let beside = [format!("{home}/libibverbs"), home.clone()];
        // Only a system's own libibverbs is known to read its list of providers from /etc.
        let is_unlisted = ["/usr/lib", "/lib"]
            .iter()
            .any(|system| home.starts_with(system))
            && !self
                .view
                .path(&format!("/etc/libibverbs.d/{provider}.driver"))
                .exists();
        is_unlisted || !beside.iter().chain(&self.search_path).any(has_plug_in)
    }
}

/// The kernel would follow an absolute link from our own root, and not from the process's.
fn exists(view: &Root, file: &str) -> bool {
    match view
        .link(file)
        .filter(|target| Path::new(target).is_absolute())
    {
        Some(target) => view.path(&target).exists(),
        None => view.path(file).exists(),
    }
}
