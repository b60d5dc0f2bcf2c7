//! The rules of ARCHITECTURE.md that the compiler does not keep.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use pintop_core::Cause;
use syn::{UseTree, visit::Visit};
use walkdir::WalkDir;

type Segments = Vec<String>;

fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(path)
}

fn sources(directory: &Path) -> Vec<PathBuf> {
    let files = WalkDir::new(directory)
        .into_iter()
        .map(|it| it.unwrap().into_path());
    files
        .filter(|it| it.extension().is_some_and(|it| it == "rs"))
        .collect()
}

/// The paths that a file imports or spells out, outside its tests.
#[derive(Default)]
struct Paths(Vec<Segments>);

impl Paths {
    fn of(file: &Path) -> Vec<Segments> {
        let mut paths = Self::default();
        paths.visit_file(&syn::parse_file(&fs::read_to_string(file).unwrap()).unwrap());
        paths.0
    }

    fn add(&mut self, start: &[String], tree: &UseTree) {
        let with = |name: &syn::Ident| [start, &[name.to_string()]].concat();
        match tree {
            UseTree::Path(it) => self.add(&with(&it.ident), &it.tree),
            UseTree::Name(it) => self.0.push(with(&it.ident)),
            UseTree::Rename(it) => self.0.push(with(&it.ident)),
            UseTree::Glob(_) => self.0.push(start.to_vec()),
            UseTree::Group(it) => it.items.iter().for_each(|it| self.add(start, it)),
        }
    }
}

impl Visit<'_> for Paths {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.0.push(
            path.segments
                .iter()
                .map(|it| it.ident.to_string())
                .collect(),
        );
        syn::visit::visit_path(self, path);
    }

    /// Modules that are written inline are tests.
    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}
}

#[test]
fn the_judge_names_no_cause() {
    let files = sources(&checkout("crates/pintop-core/src/judge"));
    assert!(files.len() > 10);
    for file in files {
        let text = fs::read_to_string(&file).unwrap();
        let words: Vec<&str> = text.split(|it: char| !it.is_alphanumeric()).collect();
        for cause in Cause::ALL {
            let is_named =
                words.contains(&&*format!("{cause:?}")) || text.contains(&format!("\"{cause}\""));
            assert!(!is_named, "{file:?} names {cause}");
        }
        let is_of_a_cause = |path: &Segments| path.len() > 1 && path.contains(&"causes".into());
        assert!(
            !Paths::of(&file).iter().any(is_of_a_cause),
            "{file:?} reaches into causes/"
        );
    }
}

/// For each module that uses one of its siblings, a file in which it does.
fn imports(root: &Path) -> BTreeMap<(Segments, Segments), PathBuf> {
    let mut imports = BTreeMap::new();
    for file in sources(root) {
        let relative = file.strip_prefix(root).unwrap().with_extension("");
        let names = relative.iter().map(|it| it.to_str().unwrap().to_owned());
        let module: Segments = names.filter(|it| it != "mod").collect();
        if module.iter().any(|it| it == "tests" || it == "bin") {
            continue;
        }
        for path in Paths::of(&file) {
            let ups = path.iter().take_while(|it| *it == "super").count();
            let target = match path[0].as_str() {
                "crate" => path[1..].to_vec(),
                "super" => [&module[..module.len() - ups], &path[ups..]].concat(),
                _ => continue,
            };
            let shared = module
                .iter()
                .zip(&target)
                .take_while(|(a, b)| a == b)
                .count();
            if let Some((from, to)) = module.get(..=shared).zip(target.get(..=shared)) {
                imports.insert((from.to_vec(), to.to_vec()), file.clone());
            }
        }
    }
    imports
}

#[test]
fn no_two_modules_import_each_other() {
    let crates = fs::read_dir(checkout("crates"))
        .unwrap()
        .map(|it| it.unwrap().path());
    let mut mutual = Vec::new();
    for package in crates.chain(["lab", "xtask"].map(checkout)) {
        let imports = imports(&package.join("src"));
        assert!(
            !imports.is_empty() || sources(&package).len() < 5,
            "{package:?}"
        );
        for ((from, to), file) in &imports {
            if imports.contains_key(&(to.clone(), from.clone())) {
                mutual.push(format!("{} uses {}", file.display(), to.join("::")));
            }
        }
    }
    assert!(mutual.is_empty(), "{mutual:#?}");
}
