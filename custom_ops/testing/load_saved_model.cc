// Loads an export with the server's own loader, replays its warm-up records, and answers requests.
//
//   load_saved_model VERSION_FOLDER REQUESTS REPLIES
//
// REQUESTS is a TFRecord file of PredictionLog messages, as the warm-up file is. REPLIES gets a
// PredictResponse for each. Serving's protos are not in the wheel, so fields go by their numbers.

#include <iostream>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "google/protobuf/unknown_field_set.h"
#include "tensorflow/cc/saved_model/loader.h"
#include "tensorflow/core/lib/io/record_reader.h"
#include "tensorflow/core/lib/io/record_writer.h"

namespace {

namespace tf = tensorflow;
using google::protobuf::UnknownFieldSet;

constexpr int kPredictLog = 6, kRequest = 1, kModelSpec = 1, kSignatureName = 3, kInputs = 2;
constexpr int kOutputs = 1, kKey = 1, kValue = 2;

std::vector<std::string> Fields(const std::string& message, int number) {
  UnknownFieldSet fields;
  std::vector<std::string> found;
  if (!fields.ParseFromString(message)) return found;
  for (int i = 0; i < fields.field_count(); ++i) {
    const auto& field = fields.field(i);
    if (field.number() == number && field.type() == field.TYPE_LENGTH_DELIMITED) {
      found.emplace_back(field.length_delimited());
    }
  }
  return found;
}

std::string Field(const std::string& message, int number) {
  const auto found = Fields(message, number);
  return found.empty() ? "" : found.back();
}

std::string Serialized(const std::vector<std::pair<int, std::string>>& fields) {
  UnknownFieldSet message;
  for (const auto& [number, bytes] : fields) message.AddLengthDelimited(number, bytes);
  std::string serialized;
  (void)message.SerializeToString(&serialized);
  return serialized;
}

absl::Status Predict(const tf::SavedModelBundle& model, const std::string& request,
                     std::string& response) {
  const std::string name = Field(Field(request, kModelSpec), kSignatureName);
  const auto found = model.GetSignatures().find(name.empty() ? "serving_default" : name);
  if (found == model.GetSignatures().end()) return absl::NotFoundError("no signature " + name);
  const tf::SignatureDef& signature = found->second;

  std::vector<std::pair<std::string, tf::Tensor>> feeds;
  for (const std::string& entry : Fields(request, kInputs)) {
    const auto input = signature.inputs().find(Field(entry, kKey));
    tf::TensorProto proto;
    tf::Tensor tensor;
    if (input == signature.inputs().end() || !proto.ParseFromString(Field(entry, kValue)) ||
        !tensor.FromProto(proto)) {
      return absl::InvalidArgumentError("bad input " + Field(entry, kKey));
    }
    feeds.emplace_back(input->second.name(), tensor);
  }
  if (feeds.size() != signature.inputs().size()) {
    return absl::InvalidArgumentError("a request lacks an input");
  }

  std::vector<std::string> keys, fetches;
  for (const auto& [key, output] : signature.outputs()) {
    keys.push_back(key);
    fetches.push_back(output.name());
  }
  std::vector<tf::Tensor> outputs;
  TF_RETURN_IF_ERROR(model.GetSession()->Run(feeds, fetches, {}, &outputs));
  std::vector<std::pair<int, std::string>> entries;
  for (size_t i = 0; i < keys.size(); ++i) {
    tf::TensorProto proto;
    outputs[i].AsProtoField(&proto);
    entries.emplace_back(kOutputs,
                         Serialized({{kKey, keys[i]}, {kValue, proto.SerializeAsString()}}));
  }
  response = Serialized(entries);
  return absl::OkStatus();
}

absl::Status Replay(const tf::SavedModelBundle& model, const std::string& path,
                    std::vector<std::string>& responses) {
  std::unique_ptr<tf::RandomAccessFile> file;
  TF_RETURN_IF_ERROR(tf::Env::Default()->NewRandomAccessFile(path, &file));
  tf::io::SequentialRecordReader reader(file.get());
  tf::tstring record;
  absl::Status status;
  while ((status = reader.ReadRecord(&record)).ok()) {
    const std::string request = Field(Field(record, kPredictLog), kRequest);
    TF_RETURN_IF_ERROR(Predict(model, request, responses.emplace_back()));
  }
  return absl::IsOutOfRange(status) ? absl::OkStatus() : status;
}

absl::Status Run(const std::string& folder, const std::string& requests,
                 const std::string& replies) {
  tf::SavedModelBundle model;
  TF_RETURN_IF_ERROR(tf::LoadSavedModel({}, {}, folder, {"serve"}, &model));
  std::vector<std::string> warm_up, responses;
  TF_RETURN_IF_ERROR(Replay(model, folder + "/assets.extra/tf_serving_warmup_requests", warm_up));
  std::cout << warm_up.size() << " warm-up records\n";
  TF_RETURN_IF_ERROR(Replay(model, requests, responses));

  std::unique_ptr<tf::WritableFile> file;
  TF_RETURN_IF_ERROR(tf::Env::Default()->NewWritableFile(replies, &file));
  tf::io::RecordWriter writer(file.get());
  for (const std::string& response : responses) TF_RETURN_IF_ERROR(writer.WriteRecord(response));
  return writer.Flush();
}

}  // namespace

int main(int count, char** arguments) {
  const absl::Status status =
      count == 4 ? Run(arguments[1], arguments[2], arguments[3])
                 : absl::InvalidArgumentError("expected VERSION_FOLDER REQUESTS REPLIES");
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}
