-- Each start and end of work is an edge. Between two edges, the running sums say what ran.
with work as (
    select process, gpu, start_ns, end_ns,
        case when collective is null then 1 else 0 end as computes,
        case when collective is null then 0 else 1 end as communicates,
        0 as copies
    from dispatches where start_ns <= end_ns
    union all
    select process, gpu, start_ns, end_ns, 0 as computes, 0 as communicates, 1 as copies
    from transfers where start_ns <= end_ns
), spans as (
    select process, gpu, min(start_ns) as first_ns, max(end_ns) as last_ns
    from work group by process, gpu
), states as (
    select process, gpu, start_ns, end_ns, computes, communicates, copies, 0 as pauses, 0 as mpi
    from work
    union all
    select spans.process, gpu, start_ns, end_ns,
        0 as computes, 0 as communicates, 0 as copies, 0 as pauses, 1 as mpi
    from calls join spans on calls.process = spans.process
    where starts_with(name, 'MPI_') and not starts_with(name, 'MPI_Init')
        and not starts_with(name, 'MPI_Finalize') and not starts_with(name, 'MPI_File_')
    union all
    select spans.process, gpu,
        greatest(start_ns, first_ns) as start_ns, least(end_ns, last_ns) as end_ns,
        0 as computes, 0 as communicates, 0 as copies, 1 as pauses, 0 as mpi
    from pauses join spans on pauses.process = spans.process
    where start_ns < last_ns and end_ns > first_ns
), edges as (
    select process, gpu, start_ns as at_ns, computes, communicates, copies, pauses, mpi from states
    union all
    select process, gpu, end_ns as at_ns,
        -computes as computes, -communicates as communicates, -copies as copies, -pauses as pauses,
        -mpi as mpi
    from states
), stretches as (
    select process, gpu,
        coalesce(lead(at_ns) over by_time - at_ns, 0) as length_ns,
        sum(computes) over by_time > 0 as computing,
        sum(communicates + mpi) over by_time > 0 as communicating,
        sum(computes + communicates + copies) over by_time > 0 as working,
        sum(copies) over by_time > 0 as copying,
        sum(pauses) over by_time > 0 as paused
    from edges
    window by_time as (
        partition by process, gpu order by at_ns rows between unbounded preceding and current row
    )
), sums as (
    select process, gpu,
        sum(case when computing then length_ns else 0 end) as compute_ns,
        sum(case when communicating then length_ns else 0 end) as communication_ns,
        sum(case when computing and communicating then length_ns else 0 end) as overlap_ns,
        sum(case when copying then length_ns else 0 end) as transfer_ns,
        sum(case when working then length_ns else 0 end) as work_ns,
        sum(case when paused and not working then length_ns else 0 end) as paused_ns
    from stretches group by process, gpu
), job as (
    -- Where no rank has any communication, it was not recorded.
    select count(*) > 0 as is_known from states where communicates + mpi > 0
)
select processes.rank, processes.host, sums.process, sums.gpu, last_ns - first_ns as span_ns, compute_ns,
    case when is_known then communication_ns end as communication_ns,
    case when is_known then overlap_ns end as overlap_ns,
    transfer_ns, last_ns - first_ns - work_ns - paused_ns as idle_ns, paused_ns
from sums join spans on sums.process = spans.process and sums.gpu = spans.gpu
    cross join job
    left join processes on sums.process = processes.process
