//! What whoever reads a ticket asks first: the libraries, the transports and the kernel.

use pintop_core::{finding::Note, text::abridged};
use pintop_record::job::{AdapterType, Summary};

const MOST_NAMED: usize = 8;

/// What the records do not tell is said to be unknown.
pub fn rows(summary: &Summary) -> [Note; 4] {
    let (software, network) = (&summary.software, &summary.diagnosis.network);
    let row = |label, items: Vec<String>, otherwise: &str| match items.is_empty() {
        true => Note::new(label, otherwise),
        false => Note::new(label, abridged(items, MOST_NAMED, "; ")),
    };
    let ports = abridged(network.ports.iter().cloned(), MOST_NAMED, ", ");
    let rdma = (network.used_rdma == Some(true)).then(|| format!("RDMA through {ports}"));
    let tcp = network.tcp_bytes.filter(|bytes| bytes.0 > 0);
    let tcp = tcp.map(|bytes| format!("at least {bytes} over TCP between hosts"));
    let no_transport = match network.used_rdma {
        Some(_) => "no RDMA",
        None => "unknown",
    };
    let kernels = software.kernels.iter().map(|it| format!("Linux {it}"));
    let adapters = software.adapters.iter().map(adapter);
    [
        row("libraries", software.libraries(), "none that pintop knows"),
        row(
            "transports",
            rdma.into_iter().chain(tcp).collect(),
            no_transport,
        ),
        row("adapters", adapters.collect(), "none on record"),
        row("kernel", kernels.collect(), "unknown"),
    ]
}

/// `mlx5, InfiniBand, firmware 16.35.1000`
fn adapter(adapter: &AdapterType) -> String {
    let mut parts = vec![adapter.driver.clone()];
    parts.extend(adapter.link_layers.iter().cloned());
    parts.extend(adapter.firmware.iter().map(|it| format!("firmware {it}")));
    parts.join(", ")
}

/// `NAME=VALUE`, once for each value that ranks had.
pub fn settings(summary: &Summary) -> Vec<String> {
    let all = summary.software.settings.iter();
    all.flat_map(|(name, values)| values.iter().map(move |value| format!("{name}={value}")))
        .collect()
}
