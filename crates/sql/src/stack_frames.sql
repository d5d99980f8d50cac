-- Each frame of each stack, with a depth of 0 for the innermost.
with recursive frames as (
    select process, stack, 0 as depth, parent, kind, origin, function, file, line, library from stacks
    union all
    select frames.process, frames.stack, frames.depth + 1 as depth, stacks.parent,
        stacks.kind, stacks.origin, stacks.function, stacks.file, stacks.line, stacks.library
    from frames join stacks on frames.process = stacks.process and frames.parent = stacks.stack
    where frames.depth < 1023
)
select process, stack, depth, kind, origin, function, file, line, library from frames
