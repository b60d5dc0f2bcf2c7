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
    )
    .example("max locked memory       (kbytes, -l) 64"),
    fact(
        "ulimit -",
        Fact::Memlock(1024, None),
        r#"(?:S -|S)?l['"`]?(?: -S)?(?: is| =|:)? (?<value>\d+|unlimited)(?:$|[ .,;])"#,
    )
    .example("$ ulimit -l\n64"),
    fact(
        "memorylocked|locked-in-memory size (kbytes)|locked memory(kbytes)",
        Fact::Memlock(1024, None),
        r" (?<value>\d+|unlimited)",
    )
    .example("memorylocked 64 kbytes"),
    fact("Max locked memory", Fact::Memlock(1, None), SOFT_AND_HARD)
        .example("Max locked memory         8388608              8388608              bytes"),
    fact(
        "locked-in-memory address space",
        Fact::Memlock(1, None),
        SOFT_AND_HARD,
    )
    .example("MEMLOCK    max locked-in-memory address space   65536   65536 bytes"),
    fact(
        "soft memlock|- memlock",
        Fact::Memlock(1024, FILE),
        r" (?<value>\d+|unlimited|infinity|-1)",
    )
    .after(r"(?:^| )[^#\s]\S* ")
    .example("* soft memlock unlimited"),
    fact(
        "LimitMEMLOCK=|--ulimit memlock=",
        Fact::Memlock(1, FILE),
        r"(?<value>\d+[KMG]?|unlimited|infinity|-1)",
    )
    .example("LimitMEMLOCK=infinity"),
    fact("open files (-n)", Fact::Nofile(None), r" (?<value>\d+)")
        .example("open files                      (-n) 1024"),
    fact(
        "ulimit -",
        Fact::Nofile(None),
        r#"(?:S -|S)?n['"`]? (?<value>\d+)(?:$| )"#,
    )
    .example("$ ulimit -n\n1024"),
    fact("Max open files", Fact::Nofile(None), SOFT_AND_HARD)
        .example("Max open files            1024                 4096                 files"),
    fact(
        "soft nofile|- nofile",
        Fact::Nofile(FILE),
        r" (?<value>\d+)",
    )
    .after(r"(?:^| )[^#\s]\S* ")
    .example("* soft nofile 65536"),
    fact(
        "max_map_count",
        Fact::MaxMapCount,
        r"[ :=]{1,3}(?<value>\d+)\b",
    )
    .example("vm.max_map_count = 65530"),
    fact("/maps", Fact::Mappings, r"(?:$| )").after(r"(?:^| )(?<value>\d+) /proc/\w+")
        .example("65531 /proc/4410/maps"),
    fact(
        "hca_handle=",
        Fact::RdmaCgroup,
        r"\w+ hca_object=(?<value>\d+|max)",
    )
    .after(r"(?<device>\w+) ")
    .example("mlx5_0 hca_handle=max hca_object=2000"),
    fact(
        "cuda allocation|cuda buffer|GPU buffer|GPU memory at|device pointer|device buffer",
        Fact::GpuAddress,
        r"[a-z :=]{1,20}(?<value>0x[0-9a-f]{10,16})\b",
    )
    .example("the device buffer is at 0x7a0000200000"),
    fact("MemTotal:", Fact::Ram(1024), r" (?<value>\d+) kB")
        .example("MemTotal:       263856128 kB"),
    fact(
        "log_num_|log_mtts_per_seg|lkey_table_size|max_qps|max_cqs|max_srqs|num_mtt",
        Fact::Parameter,
        SETTING,
    )
    .example("options mlx4_core log_num_mtt=20"),
    fact(
        "max_qp|max_cq|max_mr|max_srq|max_sge",
        Fact::Capability,
        r"(?<name>\w*): (?<value>0x[0-9a-f]+|\d+)\b",
    )
    .example("max_qp:                         131072"),
    fact(
        ": pd ",
        Fact::Resources,
        r"(?<value>\d+(?: (?:cq|qp|cm_id|mr|ctx|srq) \d+)+)",
    )
    .after(r"(?<device>\w+)")
    .example("0: mlx4_0: pd 9 cq 900 qp 900 cm_id 0 mr 18 ctx 8 srq 0"),
    fact("state: PORT_", Fact::PortState, r"(?<value>[A-Z]+) \(\d\)")
        .example("state:                  PORT_ACTIVE (4)"),
    fact(
        "State: ",
        Fact::PortState,
        r"(?<value>Down|Active|Init)\w* Physical state",
    )
    .example("State: Active\nPhysical state: LinkUp"),
    fact(
        "state ",
        Fact::PortState,
        r"(?<value>DOWN|ACTIVE|INIT|ARMED) physical_state",
    )
    .after(r"link (?<device>\w+)/(?<name>\d+) (?:subnet_prefix \S+ lid \d+ sm_lid \d+ lmc \d+ )?")
    .example("link mlx5_2/1 state ACTIVE physical_state LINK_UP netdev eth2"),
    fact("==> ", Fact::PortState, r"\S+ \((?<value>Up|Down)\)")
        .after(r"(?<device>\w+) port (?<name>\d+) ")
        .example("mlx5_0 port 1 ==> ib0 (Up)"),
    mention(
        "mlx4_|mlx5_|mthca|qib|hfi1_|irdma|bnxt_re|rxe|siw|efa_|rdmap",
        Fact::Device,
    )
    .example("hca_id: mlx5_0"),
    fact(
        "UCX_|NCCL_|FI_|I_MPI_|MV2_|PSM2_|OMPI_MCA_|NVSHMEM_|MC_GID|GLOO_|RDMAV_|IBV_FORK",
        Fact::Variable,
        r#"(?<name>\w+)(?:=| set by environment to )["']?(?<value>[^\s"'\[<$.]|[^\s"'\[<$][^\s"']*[^\s"'.])(?:\.?(?:[\s"']|$))"#,
    )
    .example("export NCCL_IB_DISABLE=1"),
    fact(
        "-mca ",
        Fact::Mca,
        r#"(?<name>\w+) ["']?(?<value>[^\s"']+)"#,
    )
    .example("mpirun --mca btl self,vader,openib ./app"),
];
