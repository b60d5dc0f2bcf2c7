#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> anyhow::Result<super::Outcome> {
    anyhow::bail!("`top` is not built yet")
}
