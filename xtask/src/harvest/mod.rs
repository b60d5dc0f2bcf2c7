//! Tries `explain` on every error that a library can print.

mod formats;

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

use self::formats::{Library, Message};

#[derive(clap::Args)]
pub struct Args {
    library: Library,
    /// Source trees or binaries. Of several versions, it also lists what may have been reworded
    #[arg(required = true)]
    paths: Vec<PathBuf>,
}

/// Two messages this alike, of which only one is known, may be one that was reworded.
const ALIKE: f64 = 0.75;

/// What NCCL's files are about, by how their paths begin; model-labelled. The first that fits
/// counts, and the other files are about the library's own arguments and state.
const NCCL_LAYERS: &[(&str, &str)] = &[
    (
        "rdma",
        "transport/net_ib misc/ibv misc/mlx5 include/ibv gin/ transport/coll_net transport/net.cc",
    ),
    (
        "gpu",
        "transport/nvls transport/p2p mnnvl misc/cuda misc/nvml misc/gdr misc/strongstream include/cuda include/gdr include/alloc mem_manager ce_coll",
    ),
    ("topology", "graph/"),
    ("host", "transport/shm misc/shm misc/ipcsocket os/linux_"),
    (
        "tcp",
        "misc/socket include/socket transport/net_socket bootstrap ras/ os/",
    ),
];

struct Tried {
    message: Message,
    is_quoted: bool,
    is_an_error: bool,
    is_known: bool,
    layer: Option<String>,
}

/// The exit status and the output.
fn explain(pintop: &Path, flags: &[&str], log: &str) -> Result<(Option<i32>, String)> {
    let mut command = Command::new(pintop);
    command.arg("explain").args(flags);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let mut input = child.stdin.take().expect("it is piped");
    writeln!(input, "{log}")?;
    drop(input);
    let output = child.wait_with_output()?;
    Ok((output.status.code(), String::from_utf8(output.stdout)?))
}

fn attempt(pintop: &Path, message: Message) -> Result<Tried> {
    let (status, shown) = explain(pintop, &[], &message.printed)?;
    let answer: Value = serde_json::from_str(&explain(pintop, &["--json"], &message.printed)?.1)?;
    let first = &answer["errors"][0];
    // A known message may be quoted from its telling words on.
    let quote = first["first"]["text"].as_str().filter(|it| !it.is_empty());
    Ok(Tried {
        is_quoted: quote.is_some_and(|quote| shown.contains(quote)),
        is_an_error: status == Some(1),
        is_known: first["known"] == true,
        layer: first["layer"].as_str().map(str::to_owned),
        message,
    })
}

fn is_in_its_layer(tried: &Tried) -> bool {
    let source = tried.message.source.trim_start_matches("src/");
    let row =
        (NCCL_LAYERS.iter()).find(|(_, starts)| starts.split(' ').any(|it| source.starts_with(it)));
    tried.layer.as_deref() == Some(row.map_or("usage", |(layer, _)| layer))
}

fn one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

pub fn run(sh: &Shell, args: &Args) -> Result<()> {
    cmd!(sh, "cargo build --quiet --profile lab -p pintop").run()?;
    let target = sh.current_dir().join("target");
    let pintop = target.join("lab/pintop");
    let mut all = Vec::new();
    for path in &args.paths {
        let messages = formats::harvest(args.library, path)?.into_iter();
        let tried = messages
            .map(|it| attempt(&pintop, it))
            .collect::<Result<Vec<_>>>()?;
        ensure!(
            !tried.is_empty(),
            "{} has no messages of that library",
            path.display()
        );
        println!("{}: {} messages", path.display(), tried.len());
        let share = |what: &str, test: fn(&Tried) -> bool| {
            let count = tried.iter().filter(|it| test(it)).count();
            println!(
                "  {count:5} {:5.1}%  {what}",
                100.0 * count as f64 / tried.len() as f64
            );
        };
        share("quoted", |it| it.is_quoted);
        share("give status 1", |it| it.is_an_error);
        share("known", |it| it.is_known);
        share("have a layer", |it| it.layer.is_some());
        if args.library == Library::Nccl && path.is_dir() {
            share("have the layer of their source file", is_in_its_layer);
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let list = target.join(format!("harvest/{name}.tsv"));
        sh.write_file(&list, tried.iter().map(row).collect::<String>())?;
        println!("  listed in {}", list.display());
        all.extend(tried);
    }
    if args.paths.len() > 1 {
        list_rewordings(&all);
    }
    Ok(())
}

fn row(tried: &Tried) -> String {
    let either = |is, yes, no| if is { yes } else { no };
    let cells = [
        either(tried.is_quoted, "quoted", "silent"),
        either(tried.is_an_error, "error", "warning"),
        either(tried.is_known, "known", "unknown"),
        tried.layer.as_deref().unwrap_or("-"),
        &tried.message.source,
        &one_line(&tried.message.text),
    ];
    cells.join("\t") + "\n"
}

fn list_rewordings(all: &[Tried]) {
    let texts = |is_known| {
        let chosen = all.iter().filter(|it| it.is_known == is_known);
        std::collections::BTreeSet::from_iter(chosen.map(|it| one_line(&it.message.text)))
    };
    let known = texts(true);
    for unknown in texts(false) {
        if let Some(like) = known
            .iter()
            .find(|it| strsim::sorensen_dice(it, &unknown) >= ALIKE)
        {
            println!("unknown  {unknown}\n  known  {like}");
        }
    }
}
