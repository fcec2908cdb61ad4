// Networks of arrays, and the records of graphs, as a true or a false owner would send them.
#include <functional>

#include "formats/graph.hpp"
#include "formats/header.hpp"
#include "host_calls.hpp"
#include "io/models/graph_draft.hpp"
#include "owner/cipher.hpp"
#include "owner/graph_records.hpp"

namespace specconv::enclave {
namespace {

using host::OwnedGraph;
using Sizes = OwnedGraph::Sizes;

Array array_of(const Sizes& sizes) {
  Array array = {{SC_ELEMENT_FLOAT32, static_cast<std::int32_t>(sizes.size())}, {}};
  std::ranges::copy(sizes, array.shape.sizes.begin());
  for (std::uint64_t i = 0; i < array.shape.bytes().value_or(0) / sizeof(float); ++i) {
    array.elements += bytes_of(static_cast<float>(i % 7) - 3);
  }
  return array;
}

std::vector<float> floats_in(std::string_view bytes) {
  std::vector<float> floats(bytes.size() / sizeof(float));
  bytes.copy(reinterpret_cast<char*>(floats.data()), bytes.size());
  return floats;
}

// y = op(x, second), where x has two free sizes, and the second is an input too.
OwnedGraph graph_with(const char* op, sc_element_type second_type, const Sizes& second_shape) {
  OwnedGraph graph;
  graph.set_opset(17);
  graph.add_input(graph.make_tensor("x", SC_ELEMENT_FLOAT32, Sizes{-1, -1}));
  graph.add_input(graph.make_tensor("second", second_type, second_shape));
  graph.add_node(op, "only", {"x", "second"}, {"y"});
  graph.add_output("y");
  return graph;
}

// The stored network has every kind of record. It takes "x" of ?x2x?x? and "gain" of one element.
class Arrays : public HostCalls {
 protected:
  Arrays() : HostCalls(3) {
    stream = stored("arrays-training");
    model = stored("arrays-model");
    query = stored("arrays-query");
    answers = stored("arrays-answers");
    network = decrypt_model(channel, stream, Kind::kTraining);
  }

  Outputs outputs() const { return decrypt_outputs(channel, answers, query); }

  // These pass over the checks of the owner's program.
  sc_status send(const PackedModel& packed) {
    stream = encrypt_model(channel, packed).bytes();
    const sc_status status = train();
    if (status == SC_OK) model = std::exchange(trained, {});
    return status;
  }
  sc_status send(const OwnedGraph& graph) {
    PackedModel packed;
    packed.head.array_count = graph.view().input_count;
    packed.graphs = graph_records(graph.view());
    packed.measure();
    return send(packed);
  }
  sc_status ask(const std::string& body) {
    StreamHeader header = {.preamble = {.kind = Kind::kQuery},
                           .refers_to = read_header(stream, Kind::kTraining).id,
                           .body_bytes = body.size()};
    query.assign(header.file_bytes(), '\0');
    Cipher(channel.secret, header).encrypt_body(body, query.data());
    return predict();
  }
  static std::string body_of(const std::vector<Array>& arrays) {
    std::string body(bytes_of(ArraysHead{arrays.size()}));
    for (const Array& array : arrays) body += bytes_of(array.shape);
    for (const Array& array : arrays) body += array.elements;
    return body;
  }

  PackedModel network;
};

TEST_F(Arrays, StoredFilesStillOpen) {
  const Outputs then = outputs();
  ASSERT_EQ(then.names, (Names{"y", "size"}));
  for (const bool is_sealed_anew : {false, true}) {
    if (is_sealed_anew) {
      ASSERT_EQ(train(), SC_OK) << error.message;
      model = trained;
    }
    ASSERT_EQ(predict(), SC_OK) << error.message;
    const Outputs now = outputs();
    expect_near({floats_in(now.arrays[0].elements)}, {floats_in(then.arrays[0].elements)});
    EXPECT_EQ(npy_bytes(now.arrays[1]), npy_bytes(then.arrays[1]));
    ASSERT_EQ(export_weights(), SC_OK) << error.message;
    EXPECT_EQ(decrypt_model(channel, weights, Kind::kWeights).body(), network.body());
  }
  EXPECT_EQ(decrypt_model(channel, stored("arrays-weights"), Kind::kWeights).body(),
            network.body());
}

TEST_F(Arrays, RecordsAreWrittenAsTheyWereRead) {
  EXPECT_EQ(network.graphs, stored("graph-records"));
  EXPECT_EQ(graph_records(read_graphs(network.graphs, 1)[0].view()), network.graphs);
}

TEST_F(Arrays, TheGraphThatIsPlannedHasNoWeights) {
  const PackedModel packed = pack_array_network(unpack_array_network(network));
  EXPECT_EQ(packed.weights, network.weights);
  ASSERT_GT(packed.weights.size(), 100);
  for (std::size_t offset = 0; offset + 8 <= packed.weights.size(); offset += 4) {
    EXPECT_EQ(packed.graphs.find(packed.weights.substr(offset, 8)), std::string::npos);
  }
}

TEST_F(Arrays, AnOperatorWhoseAddressesDependOnDataIsRefusedByName) {
  expect_refusal(send(graph_with("Gather", SC_ELEMENT_INT64, {3})), "\"only\": Gather");
  expect_refusal(send(graph_with("Tile", SC_ELEMENT_INT64, {2})), "\"only\": Tile");
  expect_refusal(send(graph_with("Upsample", SC_ELEMENT_FLOAT32, {2})), "\"only\": Upsample");
}

// With an input of free rank, nothing can be planned until a query comes.
TEST_F(Arrays, SuchAnOperatorIsRefusedInEveryQueryToo) {
  io::GraphDraft draft(graph_with("Upsample", SC_ELEMENT_FLOAT32, {2}));
  draft.inputs[0].rank = -1;
  ASSERT_EQ(send(draft.finish()), SC_OK) << error.message;
  expect_refusal(ask(body_of({array_of({2, 2}), array_of({2})})), "\"only\": Upsample");

  draft.inputs[1].type = SC_ELEMENT_INT64;
  expect_refusal(send(draft.finish()), "\"second\" is not float32");
}

TEST_F(Arrays, ImagesAndArraysDoNotPassForEachOther) {
  query = query_of(some_pixels(1, {2, 4, 4}), {2, 4, 4});
  expect_refusal(predict(), "the model takes arrays");
  model = stored("model");
  stream = stored("training");
  expect_refusal(ask(body_of({array_of({1, 3, 8, 8})})), "the model takes images");
}

TEST_F(Arrays, AChangedQueryOrAnswerIsRefused) {
  for (std::size_t i = 0; i < query.size(); i += 5) {
    query[i] ^= 1;
    EXPECT_NE(predict(), SC_OK) << "byte " << i;
    query[i] ^= 1;
  }
  ASSERT_EQ(predict(), SC_OK);
  answers.back() ^= 1;
  EXPECT_THROW(outputs(), io::DataError);
}

TEST_F(Arrays, AQueryThatLiesIsRefused) {
  const Array x = array_of({1, 2, 3, 3}), gain = array_of({1});
  const auto with_shape = [&](StoredShape shape) { return body_of({{shape, x.elements}, gain}); };
  ASSERT_EQ(ask(with_shape(x.shape)), SC_OK) << error.message;
  const std::pair<const char*, std::string> lies[] = {
      {"is too short", "?"},
      {"takes 2 arrays but the query has 1", body_of({x})},
      {"do not fit its", body_of({x, gain}) + "more"},
      {"do not fit its", with_shape({SC_ELEMENT_FLOAT32, 4, {1, 2, 3, 4}})},
      {"impossible sizes", with_shape({SC_ELEMENT_FLOAT32, 4, {1, 2, -3, -3}})},
      {"impossible sizes", with_shape({SC_ELEMENT_FLOAT32, 4, {(1L << 62) + 1, 2, 3, 3}})},
      {"impossible sizes", with_shape({SC_ELEMENT_FLOAT32, 9, {1, 2, 3, 3}})},
      {"must be ?x2x?x?", with_shape({SC_ELEMENT_FLOAT32, 4, {1, 3, 2, 3}})},
      {"must be float32", with_shape({SC_ELEMENT_INT32, 4, {1, 2, 3, 3}})}};
  for (const auto& [cause, body] : lies) expect_refusal(ask(body), cause);
}

TEST_F(Arrays, AModelThatLiesIsRefused) {
  const auto head_of = [](PackedModel& packed) {
    return reinterpret_cast<StoredGraph*>(packed.graphs.data());
  };
  const std::pair<const char*, std::function<void(PackedModel&)>> lies[] = {
      {"bytes of weights", [](auto& packed) { packed.head.array_count = 1; }},
      {"bytes of weights", [](auto& packed) { packed.head.array_count = 3; }},
      {"bytes of weights", [](auto& packed) { packed.head.array_count = UINT64_MAX; }},
      {"bytes of weights", [](auto& packed) { packed.weights.resize(8); }},
      {"out of range", [](auto& packed) { packed.head.course.steps = 1; }},
      {"not there", [](auto& packed) { packed.graphs.pop_back(); }},
      {"not there", [](auto& packed) { packed.graphs.clear(); }},
      {"not there", [&](auto& packed) { head_of(packed)->node_count = 1UL << 61; }},
      {"not there", [&](auto& packed) { head_of(packed)->names_bytes = UINT64_MAX; }},
      {"not there", [&](auto& packed) {
         packed.graphs[sizeof(StoredGraph) + head_of(packed)->names_bytes - 1] = 'x';
       }}};
  for (const auto& [cause, lie] : lies) {
    PackedModel packed = network;
    lie(packed);
    packed.measure();
    expect_refusal(send(packed), cause);
  }
}

// Calls take(the records with one word changed), which says whether the enclave ran them. No lie
// may take the enclave out of its memory, which the sanitizers would report.
void change_each_word(const std::string& records, const std::function<bool(std::string)>& take) {
  constexpr std::int64_t kValues[] = {0, 1, 3, 9, -1, 1L << 16, 1L << 32, INT64_MAX, INT64_MIN};
  int refused = 0, run = 0;
  for (std::size_t offset = 0; offset < records.size(); offset += 8) {
    for (const std::int64_t value : kValues) {
      std::string changed = records;
      changed.replace(offset, 8, bytes_of(value));
      ++(take(changed) ? run : refused);
    }
  }
  EXPECT_GT(refused, 0);
  EXPECT_GT(run, 0);
}

TEST_F(Arrays, EachWordOfANetworkMayLie) {
  const std::string body = body_of({array_of({1, 2, 3, 3}), array_of({1})});
  change_each_word(network.graphs, [&](std::string records) {
    PackedModel packed = network;
    packed.graphs = std::move(records);
    return send(packed) == SC_OK && ask(body) == SC_OK;
  });
}

TEST_F(Arrays, EachWordOfAGraphLayerMayLie) {
  stream = stored("training");
  stop[0] = 1;
  const PackedModel classifier = decrypt_model(channel, stream, Kind::kTraining);
  const Cipher cipher(channel.secret, read_header(stream, Kind::kTraining));
  change_each_word(classifier.graphs, [&](std::string records) {
    PackedModel packed = classifier;
    packed.graphs = std::move(records);
    const std::string in_version_3 = packed.body().erase(ModelHead::size_in(3), sizeof(Omissions));
    cipher.encrypt_body(in_version_3, stream.data());
    return train() == SC_OK;
  });
}

TEST_F(Arrays, AQueryTooLargeForTheHeapIsToldItsSize) {
  constexpr std::int64_t kSide = 20000;
  ASSERT_EQ(send(graph_with("Add", SC_ELEMENT_FLOAT32, {-1, -1})), SC_OK) << error.message;
  expect_refusal(ask(body_of({array_of({kSide, 1}), array_of({1, kSide})})),
                 "build it with -DSPECCONV_SGX_HEAP_MIB=");
  const std::string message = error.message;
  const long output_mib = kSide * kSide * 4 >> 20;
  EXPECT_GT(std::stol(message.substr(message.rfind('=') + 1)), output_mib);
}

}  // namespace
}  // namespace specconv::enclave
