//! The output of commands, and the lines of files, that people paste beside a log.

use pintop_core::{evidence::ReadFrom, stacks::message::*};

const FILE: Option<ReadFrom> = Some(ReadFrom::Configuration);
const SOFT_AND_HARD: &str = r" (?<value>\d+|unlimited) (?<hard>\d+|unlimited) (?:bytes|files)";
const SETTING: &str = r#"(?<name>\w*)(?:[ :=]{1,3}|" = ")(?<value>\d+)\b"#;

pub static MESSAGES: &[Message] = &[
    fact(
        "max locked memory",
        Fact::Memlock(1024, None),
        r" \(kb(?:ytes)?, -l\) (?<value>\d+|unlimited)",
    ),
    fact(
        "ulimit -",
        Fact::Memlock(1024, None),
        r#"(?:S -|S)?l['"`]?(?: -S)?(?: is| =|:)? (?<value>\d+|unlimited)(?:$|[ .,;])"#,
    ),
    fact(
        "memorylocked|locked-in-memory size (kbytes)|locked memory(kbytes)",
        Fact::Memlock(1024, None),
        r" (?<value>\d+|unlimited)",
    ),
    fact("Max locked memory", Fact::Memlock(1, None), SOFT_AND_HARD),
    fact(
        "locked-in-memory address space",
        Fact::Memlock(1, None),
        SOFT_AND_HARD,
    ),
    fact(
        "soft memlock|- memlock",
        Fact::Memlock(1024, FILE),
        r" (?<value>\d+|unlimited|infinity|-1)",
    )
    .after(r"(?:^| )[^#\s]\S* "),
    fact(
        "LimitMEMLOCK=|--ulimit memlock=",
        Fact::Memlock(1, FILE),
        r"(?<value>\d+[KMG]?|unlimited|infinity|-1)",
    ),
    fact("open files (-n)", Fact::Nofile(None), r" (?<value>\d+)"),
    fact(
        "ulimit -",
        Fact::Nofile(None),
        r#"(?:S -|S)?n['"`]? (?<value>\d+)(?:$| )"#,
    ),
    fact("Max open files", Fact::Nofile(None), SOFT_AND_HARD),
    fact(
        "soft nofile|- nofile",
        Fact::Nofile(FILE),
        r" (?<value>\d+)",
    )
    .after(r"(?:^| )[^#\s]\S* "),
    fact(
        "max_map_count",
        Fact::MaxMapCount,
        r"[ :=]{1,3}(?<value>\d+)\b",
    ),
    fact("/maps", Fact::Mappings, r"(?:$| )").after(r"(?:^| )(?<value>\d+) /proc/\w+"),
    fact(
        "hca_handle=",
        Fact::RdmaCgroup,
        r"\w+ hca_object=(?<value>\d+|max)",
    )
    .after(r"(?<device>\w+) "),
    fact(
        "cuda allocation|cuda buffer|GPU buffer|GPU memory at|device pointer|device buffer",
        Fact::GpuAddress,
        r"[a-z :=]{1,20}(?<value>0x[0-9a-f]{10,16})\b",
    ),
    fact("MemTotal:", Fact::Ram(1024), r" (?<value>\d+) kB"),
    fact(
        "log_num_|log_mtts_per_seg|lkey_table_size|max_qps|max_cqs|max_srqs|num_mtt",
        Fact::Parameter,
        SETTING,
    ),
    fact(
        "max_qp|max_cq|max_mr|max_srq|max_sge",
        Fact::Capability,
        r"(?<name>\w*): (?<value>0x[0-9a-f]+|\d+)\b",
    ),
    fact(
        ": pd ",
        Fact::Resources,
        r"(?<value>\d+(?: (?:cq|qp|cm_id|mr|ctx|srq) \d+)+)",
    )
    .after(r"(?<device>\w+)"),
    fact("state: PORT_", Fact::PortState, r"(?<value>[A-Z]+) \(\d\)"),
    fact(
        "State: ",
        Fact::PortState,
        r"(?<value>Down|Active|Init)\w* Physical state",
    ),
    fact(
        "state ",
        Fact::PortState,
        r"(?<value>DOWN|ACTIVE|INIT|ARMED) physical_state",
    )
    .after(r"link (?<device>\w+)/(?<name>\d+) (?:subnet_prefix \S+ lid \d+ sm_lid \d+ lmc \d+ )?"),
    fact("==> ", Fact::PortState, r"\S+ \((?<value>Up|Down)\)")
        .after(r"(?<device>\w+) port (?<name>\d+) "),
    mention(
        "mlx4_|mlx5_|mthca|qib|hfi1_|irdma|bnxt_re|rxe|siw|efa_|rdmap",
        Fact::Device,
    ),
    fact(
        "UCX_|NCCL_|FI_|I_MPI_|MV2_|PSM2_|OMPI_MCA_|NVSHMEM_|MC_GID|GLOO_|RDMAV_|IBV_FORK",
        Fact::Variable,
        r#"(?<name>\w+)(?:=| set by environment to )["']?(?<value>[^\s"'\[<$.]|[^\s"'\[<$][^\s"']*[^\s"'.])(?:\.?(?:[\s"']|$))"#,
    ),
    fact(
        "-mca ",
        Fact::Mca,
        r#"(?<name>\w+) ["']?(?<value>[^\s"']+)"#,
    ),
];
