//! What a library marks as an error is never passed over, and the first real error leads.

use pintop_core::{
    Cause,
    finding::Confidence,
    judge::log::{Conclusion, Explanation, Relation},
    mark::{Layer, Reporter},
};

use crate::{explain, gist, sample};

const UNKNOWN: &str =
    "gpu4:100:200 [1] graph/rings.cc:50 NCCL WARN Error : ring 2 does not contain rank 5\n";

fn advice(answer: &Explanation) -> String {
    let remedies = answer.diagnosis.findings.iter().flat_map(|it| &it.remedies);
    remedies
        .map(|it| format!("{}  # {}\n", it.action, it.cost))
        .collect()
}

#[test]
fn english_before_a_failed_call_or_a_mark_does_not_cancel_it() {
    for lead in [
        "fixed buffer pool: ",
        "waiting for peer 3: ",
        "step # 12 ",
        "no luck ",
        "retry after 3 s: ",
    ] {
        let call = explain(format!("{lead}ibv_reg_mr failed: Cannot allocate memory"));
        assert_eq!(gist(&call), "memlock possible ibv_reg_mr ENOMEM", "{lead}");
        assert!(explain(format!("{lead}{UNKNOWN}")).has_error(), "{lead}");
        assert!(
            explain(format!("{lead}srun: error: the step has no nodes")).has_error(),
            "{lead}"
        );
    }
}

#[test]
fn an_unknown_error_has_its_library_and_its_layer() {
    use {Layer::*, Reporter::*};
    for (log, reporter, layer) in [
        (UNKNOWN, Nccl, Topology),
        (
            "Fatal error in PMPI_Bcast: Other MPI error, error stack:\nMPID_Init(370)....: channel initialization failed\nMPIR_Bcast(148)...: message truncated",
            Mpich,
            Usage,
        ),
        (
            "terminate called after throwing an instance of 'std::range_error'\n  what():  the grid is empty",
            Reporter::Program,
            Layer::Program,
        ),
        (
            "3: jaxlib.xla_extension.XlaRuntimeError: the mesh has no axis",
            Reporter::Program,
            Layer::Program,
        ),
        (
            "ERROR on proc 17: Bond atoms 5 6 missing",
            Reporter::Program,
            Layer::Program,
        ),
        (
            "NCCL WARN Cuda failure 400 'invalid resource handle'",
            Nccl,
            Gpu,
        ),
        (
            "ib4:1:2 [0] misc/socket.cc:9 (ncclSocketWait) NCCL WARN the state is odd",
            Nccl,
            Tcp,
        ),
        (
            "DistBackendError: NCCL error in: a.cpp:9, unhandled system error\nncclSystemError: System call failed.\nLast error:\nNET/IB : unable to allocate requests",
            Nccl,
            Rdma,
        ),
        (
            "[cn2:700:0] mm_ep.c:9 UCX ERROR the segment has gone",
            Ucx,
            Host,
        ),
        (
            "libfabric:7:1700000000::tcp:ep_ctrl:xnet_req_done():9<warn> the reply is short",
            Libfabric,
            Tcp,
        ),
        (
            "RuntimeError: CUDA error: misaligned address",
            Reporter::Program,
            Gpu,
        ),
    ] {
        let answer = explain(log);
        let seen = &answer.errors[0];
        assert_eq!(
            (seen.reporter, seen.layer, seen.bearing),
            (Some(reporter), Some(layer), Relation::Cause),
            "{log}"
        );
        assert!(
            seen.first.text.len() > 10 && log.trim().replace("  ", " ").ends_with(&seen.first.text),
            "{seen:?}"
        );
        assert!(answer.diagnosis.findings.is_empty(), "{log}");
    }
}

#[test]
fn nothing_is_guessed_from_what_follows_an_unknown_error() {
    for later in [
        "gpu5:100:200 [1] misc/socket.cc:50 NCCL WARN socketProgress: Connection closed by remote peer gpu4<40000>",
        "gpu5:100:200 [1] misc/socket.cc:50 NCCL WARN Call to connect failed : Connection refused",
        "RuntimeError: NCCL error: unhandled system error",
        "job.sh: line 12: 4410 Killed ./solver",
    ] {
        let answer = explain(format!("{UNKNOWN}{later}"));
        assert!(
            matches!(answer.conclusion, Some(Conclusion::UnknownFailure(_))),
            "{later}"
        );
        assert_eq!(
            (gist(&answer), answer.errors[0].first.line),
            ("none - - -".into(), 1),
            "{later}"
        );
    }
    let after = explain(format!("{}\n{UNKNOWN}", sample("a wrong GID")));
    let before = explain(format!("{UNKNOWN}{}", sample("a wrong GID")));
    let confidence = |answer: &Explanation| answer.diagnosis.findings[0].confidence;
    assert_eq!(
        (confidence(&after), confidence(&before)),
        (Confidence::Likely, Confidence::Possible)
    );
}

#[test]
fn a_success_excuses_only_what_came_before_it_in_a_job_that_nothing_ended() {
    let success = "Total wall time: 0:02:11\n";
    assert_eq!(
        explain(format!("{UNKNOWN}{success}")).conclusion,
        Some(Conclusion::Succeeded)
    );
    assert!(explain(format!("{success}{UNKNOWN}")).has_error());
    assert!(
        explain(format!(
            "{UNKNOWN}srun: error: cn2: task 5: Exited with exit code 1\n{success}"
        ))
        .has_error()
    );
}

#[test]
fn the_advice_is_for_the_library_and_the_network_that_failed() {
    for (log, wanted, unwanted) in [
        (
            "RuntimeError: [gloo/transport/tcp/pair.cc:800] connect [127.0.1.1]:4000: Connection refused\nNCCL version 2.21.5",
            "GLOO_SOCKET_IFNAME",
            "NCCL_",
        ),
        (
            "[cn2:900:0] sock.c:300 UCX ERROR connect(fd=40, dest_addr=172.17.0.1:40000) failed: Connection refused",
            "UCX_NET_DEVICES",
            "btl_tcp",
        ),
        (
            "OFI poll failed (ofi_events.c:600:MPIDI_OFI_handle_cq_error:Input/output error - UNDELIVERABLE)",
            "Slingshot",
            "GID",
        ),
        (
            "NCCL INFO NET/OFI Selected Provider is efa\nNCCL WARN NET/OFI Request 0x7f00 completed with error. RC: 5",
            "security group",
            "GID",
        ),
        (
            "slice (local_nic: mlx5_1, peer_nic: cn2@mlx5_3): transport retry counter exceeded",
            "MC_GID_INDEX",
            "perftest",
        ),
    ] {
        let advice = advice(&explain(log));
        assert!(
            advice.contains(wanted) && !advice.contains(unwanted),
            "{log}\n{advice}"
        );
    }
}

#[test]
fn a_variable_is_worded_for_the_launcher_that_the_log_shows() {
    let log = sample("two ranks of one node");
    for (line, start) in [
        (
            "mpirun noticed that process rank 1 with PID 902 on node cn41 exited",
            "mpirun -x UCX_",
        ),
        (
            "+ mpiexec -genv UCX_IB_REG_METHODS=rcache ./app",
            "mpiexec -genv UCX_",
        ),
        (
            "+ srun --export=NONE ./app",
            "export UCX_IB_REG_METHODS=direct; srun --export=ALL",
        ),
        (
            "+ srun -n 2 ./app\n[cn41:902] *** MPI_ERRORS_ARE_FATAL (processes",
            "export UCX_IB_REG_METHODS=direct  #",
        ),
    ] {
        let advice = advice(&explain(format!("{log}\n{line}")));
        assert!(advice.starts_with(start), "{line}\n{advice}");
    }
}

#[test]
fn a_node_on_tcp_among_nodes_on_rdma_is_named() {
    let answer = explain(
        "gpu4:100:200 [0] NCCL INFO Using network IB\n\
         gpu5:100:200 [0] NCCL INFO Using network Socket\n\
         gpu6:100:200 [0] NCCL INFO Using network IB\n",
    );
    let best = &answer.diagnosis.findings[0];
    assert_eq!(best.cause, Cause::NoDevice);
    assert!(
        best.notes()
            .iter()
            .any(|it| it.text.contains("on gpu[4,6] and TCP on gpu5"))
    );
}

#[test]
fn gpudirect_is_off_only_where_no_channel_has_it() {
    let channel = |host, end| {
        format!(
            "{host}:100:200 [1] NCCL INFO Channel 00/0 : 1[1] -> 9[1] [send] via NET/IB/1{end}\n"
        )
    };
    let (without, with) = (channel("gpu4", ""), channel("gpu5", "/GDRDMA"));
    assert_eq!(gist(&explain(&without)), "gpudirect-off likely - -");
    assert_eq!(
        gist(&explain(format!("{without}{with}"))),
        "gpudirect-off possible - -"
    );
    assert_eq!(gist(&explain(format!("{without}{UNKNOWN}"))), "none - - -");
    let asked = explain(format!("NCCL_NET_GDR_LEVEL=0\n{without}"));
    assert!(!asked.has_error() && advice(&asked).starts_with("unset NCCL_NET_GDR_LEVEL"));
}
