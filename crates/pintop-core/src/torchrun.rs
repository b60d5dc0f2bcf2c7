//! What torchrun's command line says of the workers that it will start.

use std::collections::BTreeMap;

use crate::evidence::Environment;

/// Every other option takes a value.
const FLAGS: [&str; 7] = [
    "standalone",
    "m",
    "module",
    "no_python",
    "run_path",
    "use_env",
    "virtual_local_rank",
];
const MODULES: [&str; 2] = ["torch.distributed.run", "torch.distributed.launch"];

#[derive(Debug)]
pub struct Torchrun {
    /// By their names with underscores, such as `nproc_per_node`.
    options: BTreeMap<String, String>,
}

impl Torchrun {
    /// `None` if the command is no torchrun. Each option also has a variable, such as `PET_NNODES`.
    pub fn of(command: &[String], env: &Environment) -> Option<Self> {
        let is_it = |word: &String| {
            word.rsplit('/').next() == Some("torchrun") || MODULES.contains(&&**word)
        };
        let mut words = command.iter().skip_while(|word| !is_it(word));
        words.next()?;
        let of_variable = |(name, value): (&String, &String)| {
            Some((name.strip_prefix("PET_")?.to_lowercase(), value.clone()))
        };
        let mut options: BTreeMap<_, _> = env.iter().filter_map(of_variable).collect();
        while let Some(word) = words.next().filter(|word| word.starts_with('-')) {
            let (name, joined) = word
                .split_once('=')
                .map_or((&**word, None), |it| (it.0, Some(it.1)));
            let name = name.trim_start_matches('-').replace('-', "_");
            let value = match joined {
                None if FLAGS.contains(&&*name) => Some("1"),
                None => words.next().map(String::as_str),
                joined => joined,
            };
            options.insert(name, value.unwrap_or_default().into());
        }
        Some(Self { options })
    }

    fn option(&self, name: &str) -> Option<&str> {
        self.options.get(name).map(String::as_str)
    }

    /// `None` if it is one for each GPU or processor.
    pub fn workers_per_node(&self) -> Option<u32> {
        self.option("nproc_per_node").unwrap_or("1").parse().ok()
    }

    /// The most, for an elastic job.
    pub fn nodes(&self) -> u32 {
        let most = self.option("nnodes").and_then(|it| it.rsplit(':').next());
        most.and_then(|it| it.parse().ok()).unwrap_or(1)
    }

    /// A name that the job has on all its nodes: its id, or else the port on which they meet. The
    /// host is left out, since the first node often calls itself `localhost`. `None` for one node.
    pub fn shared_name(&self) -> Option<String> {
        let of_endpoint = self.option("rdzv_endpoint").filter(|it| !it.is_empty());
        let of_endpoint = of_endpoint.map(|it| it.rsplit_once(':').map_or("29400", |it| it.1));
        let id = self.option("rdzv_id").filter(|id| *id != "none");
        let name = id.or(of_endpoint).or(self.option("master_port"));
        (self.nodes() > 1).then(|| format!("torchrun-{}", name.unwrap_or("29500")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Option<(Option<u32>, u32, Option<String>)> {
        let words: Vec<String> = line.split(' ').map(Into::into).collect();
        let env = Environment::from([("PET_NNODES".into(), "3".into())]);
        let it = Torchrun::of(&words, &env)?;
        Some((it.workers_per_node(), it.nodes(), it.shared_name()))
    }

    #[test]
    fn options_are_read_in_every_spelling_up_to_the_script() {
        for (line, workers, nodes, name) in [
            (
                "/env/bin/torchrun --nproc-per-node 8 t.py --nnodes 9",
                Some(8),
                3,
                Some("29500"),
            ),
            (
                "torchrun --standalone --nnodes=1 --nproc_per_node=gpu -m t",
                None,
                1,
                None,
            ),
            (
                "python -m torch.distributed.run --nnodes 2:4 --rdzv_endpoint n1:7 t",
                Some(1),
                4,
                Some("7"),
            ),
            (
                "torchrun --no-python --rdzv-id job5 --master-port 9 ./t",
                Some(1),
                3,
                Some("job5"),
            ),
        ] {
            let name = name.map(|it| format!("torchrun-{it}"));
            assert_eq!(read(line), Some((workers, nodes, name)), "{line}");
        }
        assert_eq!(read("python train.py --nnodes 2"), None);
    }
}
