//! Which part of the system a marked line is about.
//!
//! A message's subject is surer than its source file, since any file may report a failure of CUDA
//! or of `malloc`. The file comes next, and last the words that only tend to go with a layer.

use std::sync::LazyLock;

use pintop_core::mark::Layer::{self, *};
use regex::bytes::Regex;

use crate::words::regex;

const SUBJECTS: &[(Layer, &str)] = &[
    (
        Rdma,
        r"\bNET/(?:IB|OFI|MLX5|UCX)|\bibv_|\bmlx\d|\brdma_[a-z]|\bfi_[a-z]+\b|\bRDMA\b|InfiniBand|OpenFabrics|openib|\bGIN\b|\bCollNet\b",
    ),
    (
        Gpu,
        r"\b(?:cuda|hip|cublas|cudnn)(?: \w+)? (?:failure|error)|\bto cuda\b|\b(?:cuda|cu|hip)(?-i:[A-Z][a-z])|nvml|NVLink SHARP|MNNVL|gdrcopy|\bgdr_|CUMEM|CUDA (?:driver|device)|same GPU|libnvidia",
    ),
    (
        Host,
        r"\bto (?:m|c|re)alloc\b|\b[mc]alloc\(|shared.memory|/dev/shm|\bshm\b|\bm(?:un)?map\b|\bthread (?:creation|join)|\bsched_|\bUDS\b|failed to extend|could not map",
    ),
    (Tcp, r"\bNET/Socket|\bTCP\b|\bbootstrap"),
];

/// By how the file's name, or a directory in its path, begins.
const SOURCES: &[(Layer, &str)] = &[
    (
        Rdma,
        r"net_ib|ibv|mlx5|coll_net|net\.cc|gin|gdaki|nccl_ofi|ofi_|(?:ib|rc|dc|ud|srd)_|rdmacm|p2p_resil|ibrc|ibgda|ibdevx|btl_(?:openib|uct|ofi)",
    ),
    (
        Gpu,
        r"nvls|p2p\.cc|cuda|rocm|nvml|gdr|mnnvl|strongstream|mem_manager|ce_coll|rma_ce",
    ),
    (
        Topology,
        r"graph/|topo|xml|paths\.|search\.|rings\.|trees\.",
    ),
    (
        Host,
        r"shm|ipcsocket|\w+_ipcsocket|\w+_socket_pair|mm_|cma_|knem|xpmem|sys\.c",
    ),
    (
        Tcp,
        r"socket|sock\.c|net_socket|bootstrap|tcp_|btl_tcp|oob_|ras/|:(?:tcp|sockets):",
    ),
    (
        Usage,
        r"init\.cc|enqueue|group\.|argcheck|proxy\.cc|register|allocator|utils\.|dev_runtime|rma|devcomm|param|parser|tuning|scheduler/|plugin/",
    ),
];

const WORDS: &[(Layer, &str)] = &[
    (
        Topology,
        r"\bXML\b|\btopo|\bring \d|\bpath\b.*\b(?:gpu|net|node)|\bNET with id|could not find (?:gpu|nic|net|node|id|rev)|\bPCI\b",
    ),
    (
        Tcp,
        r"socket|\bconnect(?:ion|ing)? (?:to|refused|reset|timed)|network interface|IPv[46]",
    ),
    (
        Launch,
        r"\bslots?\b|hostfile|daemon|mpirun|mpiexec|prterun|launch(?:ed|er)|\bPMIx?\b|\bORTE\b|executable|\bssh\b|\bbind(?:ing)?\b",
    ),
    (
        Rdma,
        r"rdma|\broce\b|verbs|\b(?:qps?|cqe?|hca|gid)\b|queue pair",
    ),
    (
        Gpu,
        r"\bcuda\b|\bGPUs?\b|nvlink|\bNVLS\b|MemManager|\bP2P\b|\bIPC\b",
    ),
    (
        Host,
        r"out of memory|allocat(?:e|ion)|no such file|permission denied|no space",
    ),
    (
        Usage,
        r"invalid|truncated|\bNULL\b|argument|\bmust\b|unknown|not (?:supported|initialized)|unsupported|\bMCA\b|parameter",
    ),
];

struct Table(Vec<(Layer, Regex)>);

impl Table {
    fn new(rows: &[(Layer, &str)], pattern: fn(&str) -> String) -> Self {
        let each = rows
            .iter()
            .map(|(layer, text)| (*layer, regex(&pattern(text))));
        Self(each.collect())
    }

    fn find(&self, text: &[u8]) -> Option<Layer> {
        let row = self.0.iter().find(|(_, pattern)| pattern.is_match(text));
        row.map(|(layer, _)| *layer)
    }
}

/// `prefix` is what stands before the message on its line. `usual` is the layer of the library's
/// mark itself, which only the subject or the source overrides.
pub fn of(prefix: &[u8], message: &[u8], usual: Option<Layer>) -> Option<Layer> {
    static BY_SUBJECT: LazyLock<Table> = LazyLock::new(|| Table::new(SUBJECTS, str::to_owned));
    static BY_SOURCE: LazyLock<Table> =
        LazyLock::new(|| Table::new(SOURCES, |starts| format!(r"(?:^|[/\[:])(?:{starts})\S*:\d")));
    static BY_WORDS: LazyLock<Table> = LazyLock::new(|| Table::new(WORDS, str::to_owned));
    // A host's name may begin like any file's.
    static IS_A_PLACE: LazyLock<Regex> =
        LazyLock::new(|| regex(r"(?:\.(?:cc?|h|cpp|cu|inl)|\(\)):\d"));
    let source = prefix.trim_ascii_end().rsplit(|byte| *byte == b' ').take(4);
    let mut places = source.filter(|word| IS_A_PLACE.is_match(word));
    (BY_SUBJECT.find(message))
        .or_else(|| places.find_map(|place| BY_SOURCE.find(place)))
        .or(usual)
        .or_else(|| BY_WORDS.find(message))
}
