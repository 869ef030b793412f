// Generates text with llama.cpp, sampling straight from its logits with no candidate array.
//
// Usage: llama_generate MODEL.gguf PROMPT [TEMPERATURE]
#include <llama-cpp.h>

#include <cstdio>
#include <string>
#include <vector>

#include "lotcast/lotcast.h"

namespace {

constexpr int kNewTokens = 24;

int fail(const char* message) {
  std::fprintf(stderr, "llama_generate: %s\n", message);
  return 1;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) {
    return fail("usage: llama_generate MODEL.gguf PROMPT [TEMPERATURE]");
  }
  const std::string prompt = argv[2];
  const double temperature = argc > 3 ? std::stod(argv[3]) : 0.8;
  llama_backend_init();
  const llama_model_ptr model(llama_model_load_from_file(argv[1], llama_model_default_params()));
  const llama_context_ptr context(
      model ? llama_init_from_model(model.get(), llama_context_default_params()) : nullptr);
  if (!context) {
    return fail("could not load the model");
  }
  const llama_vocab* vocab = llama_model_get_vocab(model.get());
  const auto length = static_cast<int32_t>(prompt.size());
  std::vector<llama_token> input(prompt.size() + 2);
  input.resize(llama_tokenize(vocab, prompt.data(), length, input.data(), length + 2, true, false));

  std::fputs(prompt.c_str(), stdout);
  const auto first = static_cast<int64_t>(input.size());
  for (int64_t position = first; position < first + kNewTokens; ++position) {
    const llama_batch batch = llama_batch_get_one(input.data(), static_cast<int32_t>(input.size()));
    if (llama_decode(context.get(), batch) != 0) {
      return fail("could not decode");
    }
    const lotcast::View logits(llama_get_logits_ith(context.get(), -1),
                               {llama_vocab_n_tokens(vocab)});
    const lotcast::Draw draw = lotcast::sample(
        logits, {.temperature = temperature, .top_p = 0.95, .seed = 1, .position = position});
    draw.check();
    input = draw.tokens;
    if (llama_vocab_is_eog(vocab, input[0])) {
      break;
    }
    char piece[256];
    const int32_t size = llama_token_to_piece(vocab, input[0], piece, sizeof piece, 0, false);
    std::fwrite(piece, 1, size > 0 ? size : 0, stdout);
    std::fflush(stdout);
  }
  std::puts("");
}
