#include "dicom/store.h"

#include <cstring>
#include <dcmtk/config/osconfig.h>
#include <dcmtk/dcmdata/dctk.h>
#include <dcmtk/dcmnet/dcmtrans.h>
#include <dcmtk/dcmnet/scu.h>
#include <dcmtk/dcmtls/tlslayer.h>
#include <memory>
#include <openssl/ssl.h>
#include <stdexcept>
#include <string>

namespace {

constexpr int CONNECT_SECONDS = 10, ANSWER_SECONDS = 30;

struct Rejection : std::runtime_error {
    using std::runtime_error::runtime_error;
};

void check(const OFCondition &status, const std::string &doing) {
    if (status.bad())
        throw std::runtime_error(doing + ": " + status.text());
}

std::unique_ptr<DcmTLSTransportLayer> make_tls(const Pacs &pacs) {
    auto layer = std::make_unique<DcmTLSTransportLayer>(NET_REQUESTOR, nullptr, OFTrue);
    check(layer->addTrustedCertificateFile(pacs.authority, DCF_Filetype_PEM),
          std::string("cannot read ") + pacs.authority);
    if (pacs.certificate) {
        layer->setPrivateKeyPasswd(""); // or OpenSSL would ask the terminal for one
        check(layer->setPrivateKeyFile(pacs.key, DCF_Filetype_PEM), std::string("cannot read ") + pacs.key);
        check(layer->setCertificateFile(pacs.certificate, DCF_Filetype_PEM),
              std::string("cannot read ") + pacs.certificate);
        if (!layer->checkPrivateKeyMatchesCertificate())
            throw std::runtime_error("the TLS key is not the certificate's");
    }
    check(layer->setTLSProfile(TSP_Profile_BCP195_ND), "TLS");
    check(layer->activateCipherSuites(), "TLS");
    layer->setCertificateVerification(DCV_requireCertificate);
    // DCMTK checks who signed the certificate, but not whose it is.
    X509_VERIFY_PARAM *rules = SSL_CTX_get0_param(layer->getNativeHandle());
    if (!X509_VERIFY_PARAM_set1_ip_asc(rules, pacs.host) && !X509_VERIFY_PARAM_set1_host(rules, pacs.host, 0))
        throw std::runtime_error("TLS cannot check this host name");
    return layer;
}

class Sender : public DcmSCU {
  public:
    void connect(const Pacs &pacs, DcmTLSTransportLayer *tls) {
        setPeerHostName(pacs.host);
        setPeerPort(static_cast<Uint16>(pacs.port));
        setPeerAETitle(pacs.called_title);
        setAETitle(pacs.calling_title);
        setConnectionTimeout(CONNECT_SECONDS);
        setACSETimeout(ANSWER_SECONDS);
        setDIMSETimeout(ANSWER_SECONDS);
        setDIMSEBlockingMode(DIMSE_NONBLOCKING);
        OFList<OFString> syntaxes;
        syntaxes.push_back(UID_LittleEndianExplicitTransferSyntax);
        syntaxes.push_back(UID_LittleEndianImplicitTransferSyntax);
        for (const char *kind : {UID_CTImageStorage, UID_MRImageStorage})
            check(addPresentationContext(kind, syntaxes), "C-STORE");
        check(initNetwork(), "cannot reach the PACS");
        if (tls)
            check(useSecureConnection(tls), "TLS");
        check(negotiateAssociation(), "cannot reach the PACS");
    }

    void send(const char *path) {
        DcmFileFormat file;
        OFString kind;
        if (file.loadFile(path).bad() || file.getDataset()->findAndGetOFString(DCM_SOPClassUID, kind).bad())
            throw Rejection("a file of the series cannot be read");
        T_ASC_PresentationContextID context =
            findAnyPresentationContextID(kind, UID_LittleEndianExplicitTransferSyntax);
        if (!context)
            throw Rejection("the PACS does not take this kind of image");
        Uint16 status = STATUS_STORE_Error_CannotUnderstand;
        check(sendSTORERequest(context, "", file.getDataset(), status), "the link to the PACS broke");
        if (status != STATUS_Success && (status & 0xF000) != 0xB000) { // a warning still means stored
            char text[64];
            std::snprintf(text, sizeof text, "the PACS refused an image with status %04X", status);
            throw Rejection(text);
        }
    }
};

} // namespace

bool dicom_store_prepare(const Pacs *pacs, Error *error) {
    OFLog::configure(OFLogger::OFF_LOG_LEVEL);
    dcmSocketSendTimeout.set(ANSWER_SECONDS);
    dcmSocketReceiveTimeout.set(ANSWER_SECONDS);
    setenv("TCP_NODELAY", "1", 0); // DCMTK's only switch for it; without it each image waits 40 ms
    for (const char *title : {pacs->called_title, pacs->calling_title})
        if (!*title || std::strlen(title) > 16 || DcmApplicationEntity::checkStringValue(title, "1").bad())
            return FAIL(error, "an AE title has 1 to 16 plain characters; not '%s'", title);
    try {
        return !pacs->authority || make_tls(*pacs);
    } catch (const std::exception &failure) {
        return FAIL(error, "%s", failure.what());
    }
}

StoreOutcome dicom_store(const Pacs *pacs, const char *const *paths, int count, Error *error) {
    try {
        std::unique_ptr<DcmTLSTransportLayer> tls = pacs->authority ? make_tls(*pacs) : nullptr;
        Sender sender;
        sender.connect(*pacs, tls.get());
        for (int i = 0; i < count; i++)
            sender.send(paths[i]);
        sender.releaseAssociation();
        return STORE_DONE;
    } catch (const std::exception &failure) {
        error_set(error, "%s", failure.what());
        return dynamic_cast<const Rejection *>(&failure) ? STORE_REJECTED : STORE_UNREACHABLE;
    }
}
