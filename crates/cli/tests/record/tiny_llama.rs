//! A Llama model of two small layers whose weights are all 0, as a GGUF file of version 3.

const WIDTH: u64 = 256;
const HIDDEN: u64 = 512;
const VOCABULARY: u64 = 512;
const LAYERS: u64 = 2;
/// Of the start of the weights.
const ALIGNMENT: usize = 32;

// The types of settings.
const U32: u32 = 4;
const F32: u32 = 6;
const STRING: u32 = 8;

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat()
}

fn settings() -> Vec<(&'static str, u32, Vec<u8>)> {
    let count = |key, value: u64| (key, U32, (value as u32).to_le_bytes().to_vec());
    vec![
        ("general.architecture", STRING, string("llama")),
        ("tokenizer.ggml.model", STRING, string("no_vocab")),
        ("llama.attention.layer_norm_rms_epsilon", F32, 1e-5_f32.to_le_bytes().to_vec()),
        count("llama.attention.head_count", 4),
        count("llama.block_count", LAYERS),
        count("llama.context_length", 512),
        count("llama.embedding_length", WIDTH),
        count("llama.feed_forward_length", HIDDEN),
        count("llama.vocab_size", VOCABULARY),
    ]
}

fn tensors() -> Vec<(String, Vec<u64>)> {
    let mut all = vec![
        ("token_embd".to_owned(), vec![WIDTH, VOCABULARY]),
        ("output_norm".to_owned(), vec![WIDTH]),
        ("output".to_owned(), vec![WIDTH, VOCABULARY]),
    ];
    let of_layer: [(&[&str], &[u64]); 4] = [
        (&["attn_norm", "ffn_norm"], &[WIDTH]),
        (&["attn_q", "attn_k", "attn_v", "attn_output"], &[WIDTH, WIDTH]),
        (&["ffn_gate", "ffn_up"], &[WIDTH, HIDDEN]),
        (&["ffn_down"], &[HIDDEN, WIDTH]),
    ];
    for layer in 0..LAYERS {
        for (names, shape) in of_layer {
            all.extend(names.iter().map(|name| (format!("blk.{layer}.{name}"), shape.to_vec())));
        }
    }
    all
}

pub fn file() -> Vec<u8> {
    let (settings, tensors) = (settings(), tensors());
    let mut bytes = [*b"GGUF", 3_u32.to_le_bytes()].concat();
    bytes.extend([tensors.len(), settings.len()].map(|it| (it as u64).to_le_bytes()).concat());
    for (key, kind, value) in settings {
        bytes.extend([string(key), kind.to_le_bytes().to_vec(), value].concat());
    }
    let mut weight_bytes = 0_u64;
    for (name, shape) in tensors {
        // Vectors are of type 0, FP32, and matrices of type 1, FP16.
        let (kind, element_bytes) = if shape.len() == 1 { (0_u32, 4) } else { (1, 2) };
        bytes.extend(string(&format!("{name}.weight")));
        bytes.extend((shape.len() as u32).to_le_bytes());
        bytes.extend(shape.iter().flat_map(|size| size.to_le_bytes()));
        bytes.extend(kind.to_le_bytes());
        bytes.extend(weight_bytes.to_le_bytes());
        weight_bytes += element_bytes * shape.iter().product::<u64>();
    }
    bytes.resize(bytes.len().next_multiple_of(ALIGNMENT) + weight_bytes as usize, 0);
    bytes
}
