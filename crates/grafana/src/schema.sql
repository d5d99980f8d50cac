-- docs/export.md describes these tables. Columns may be added; none is renamed or removed.
-- Kernels are referred to by rank, since their names can be too long for an index.

CREATE TABLE IF NOT EXISTS wavetap.profiles (
    profile bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE,
    command text,
    loaded_at timestamptz NOT NULL
);

CREATE TABLE IF NOT EXISTS wavetap.findings (
    profile bigint REFERENCES wavetap.profiles ON DELETE CASCADE,
    position integer,
    severity text NOT NULL,
    code text NOT NULL,
    message text NOT NULL,
    gpu text,
    PRIMARY KEY (profile, position)
);

CREATE TABLE IF NOT EXISTS wavetap.gpus (
    profile bigint REFERENCES wavetap.profiles ON DELETE CASCADE,
    gpu text,
    position integer NOT NULL,
    host text,
    name text,
    arch text,
    uuid text,
    pci text,
    kfd_node bigint,
    hip bigint,
    cuda bigint,
    identity text NOT NULL,
    identity_reason text,
    dispatches bigint NOT NULL,
    kernel_ns numeric,
    busy_ns numeric,
    busy_share double precision,
    unfinished bigint NOT NULL,
    PRIMARY KEY (profile, gpu)
);

CREATE TABLE IF NOT EXISTS wavetap.kernels (
    profile bigint REFERENCES wavetap.profiles ON DELETE CASCADE,
    gpu text,
    rank integer,
    kernel text NOT NULL,
    dispatches numeric NOT NULL,
    total_ns numeric,
    limit_kind text,
    limit_sentence text,
    PRIMARY KEY (profile, gpu, rank)
);

CREATE TABLE IF NOT EXISTS wavetap.metrics (
    profile bigint REFERENCES wavetap.profiles ON DELETE CASCADE,
    gpu text,
    rank integer,
    position integer,
    id text NOT NULL,
    panel text NOT NULL,
    panel_title text NOT NULL,
    name text NOT NULL,
    unit text,
    peer_name text,
    value double precision,
    peak double precision,
    percent_of_peak double precision,
    missing text,
    impossible text,
    note text,
    PRIMARY KEY (profile, gpu, rank, position)
);

CREATE TABLE IF NOT EXISTS wavetap.ceilings (
    profile bigint REFERENCES wavetap.profiles ON DELETE CASCADE,
    gpu text,
    roof text,
    position integer NOT NULL,
    label text NOT NULL,
    value double precision NOT NULL,
    unit text NOT NULL,
    basis text NOT NULL,
    source text,
    shown boolean NOT NULL,
    PRIMARY KEY (profile, gpu, roof)
);

CREATE TABLE IF NOT EXISTS wavetap.roofline_lines (
    profile bigint NOT NULL REFERENCES wavetap.profiles ON DELETE CASCADE,
    gpu text NOT NULL,
    roof text NOT NULL,
    intensity double precision NOT NULL,
    gflops double precision NOT NULL
);
CREATE INDEX IF NOT EXISTS roofline_lines_of_gpu ON wavetap.roofline_lines (profile, gpu);

CREATE TABLE IF NOT EXISTS wavetap.roofline_points (
    profile bigint REFERENCES wavetap.profiles ON DELETE CASCADE,
    gpu text,
    rank integer,
    level text,
    intensity double precision,
    gflops double precision,
    PRIMARY KEY (profile, gpu, rank, level)
);
